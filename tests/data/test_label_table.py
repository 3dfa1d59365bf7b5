"""Images with a table of file names and labels. Each image is one grey level, its number, so it can be told apart."""

import pytest
from PIL import Image

from regbench.data.new_inputs import read_new
from regbench.errors import BadInput
from tests.data.sources import load

NUMBERS = range(1, 25)
BIRDS = ("tit", "wren", "crow")


def draw(root, pattern, numbers=NUMBERS, offset=0):
    for number in numbers:
        path = root / pattern.format(n=number, bird=BIRDS[number % 3], half=number % 2)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5, 5), number + offset).save(path)


def write(path, header, line, numbers=NUMBERS):
    def cells(n):
        return line.format(n=n, bird=BIRDS[n % 3], flags=",".join(str(int(n % 3 == at)) for at in range(3)), m=25 - n)

    path.write_text("\n".join([header, *map(cells, numbers)]).strip())


def labels_of(data, split=None):
    splits = [getattr(data, split)] if split else data.splits.values()
    pairs = (zip(one.stored()[:, 0, 0, 0].tolist(), one.targets.tolist(), strict=True) for one in splits)
    return {level: data.schema.classes[label] for split in pairs for level, label in split}


def birds(numbers=NUMBERS):
    return {number: BIRDS[number % 3] for number in numbers}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "birds"


@pytest.fixture
def read(tmp_path, root):
    return lambda path=root, **keys: load("folder", path=path, root=tmp_path / "cache", **keys)


@pytest.mark.parametrize(
    ("pattern", "table", "header", "line"),
    [
        ("train_images/a{n}.png", "train.csv", "image,label", "a{n}.png,{bird}"),
        ("train/{n}.png", "trainLabels.csv", "id,species", "{n},{bird}"),
        ("train/{n:03}.png", "labels.tsv", "breed\tid", "{bird}\t{n:03}"),
        ("a{n}.png", "metadata.csv", "width,file_name,label", "5,a{n}.png,{bird}"),
        ("train/a{n}.png", "train/_classes.csv", "filename,tit,wren,crow", "a{n}.png,{flags}"),
        ("images_part_{half}/a{n}.png", "meta.csv", "image_id,dx,dx_type", "a{n},{bird},seen"),
        ("images/{n}.png", "list.csv", "row,path,class", r"{m},C:\mine\images\{n}.png,{bird}"),
        ("images/a{n}.png", "labels.csv", "", "a{n}.png,{bird}"),
    ],
)
def test_the_usual_layouts(root, read, pattern, table, header, line):
    draw(root, pattern)
    draw(root, "test/{n}.png", range(30, 34) if "train/" not in pattern else range(1, 5), offset=100)
    write(root / table, header, line)
    write(root / "sample_submission.csv", "id,label", "{n},{bird}", range(30, 34))
    write(root / "test.csv", "id", "{n}", range(30, 34))
    data = read()
    assert labels_of(data) == birds() and "Images with no label, left out: 4" in " ".join(data.notes)
    scored = read_new(data.schema, root, targets=True)
    assert [data.schema.classes[number] for number in scored.targets] == list(birds().values())


def test_tables_or_a_column_give_the_splits(root, read):
    draw(root, "images/a{n}.png")
    write(root / "train.csv", "file,label", "a{n},{bird}", range(1, 19))
    write(root / "test.csv", "file,label", "a{n},{bird}", range(19, 25))
    assert labels_of(read(), "test") == birds(range(19, 25))
    (root / "test.csv").unlink()
    lines = [f"a{n},{'test' if n < 7 else 'train'},{BIRDS[n % 3]}" for n in NUMBERS]
    (root / "train.csv").write_text("\n".join(["file,split,kind", *lines]))
    assert labels_of(read(), "test") == birds(range(1, 7))


def test_amounts_and_labels_as_written(root, read):
    draw(root, "a{n}.png")
    lines = [f"a{n},{n / 4},00{n % 2}" for n in NUMBERS]
    (root / "birds.csv").write_text("\n".join(["file,mass,code", *lines]))
    with pytest.raises(BadInput, match="target to one of: mass, code"):
        read()
    train = read(target="mass").train
    assert (train.targets[:, 0] * 4).tolist() == train.stored()[:, 0, 0, 0].tolist()
    assert read(target="code").schema.classes == ("000", "001")


def test_a_repeated_identifier_stays_in_one_split(root, read):
    draw(root, "a{n}.png", range(90))
    lines = [f"a{n},p{n // 3},{BIRDS[n // 3 % 2]}" for n in range(90)]
    (root / "birds.csv").write_text("\n".join(["file,patient_id,label", *lines]))

    def patients(**keys):
        return sum(len({level // 3 for level in labels_of(read(**keys), name)}) for name in ("train", "dev", "test"))

    assert patients() == 30 < patients(group="none")


def test_class_folders_win_unless_the_table_disagrees(root, read):
    draw(root, "{bird}/a{n}.png")
    (root / "notes.csv").write_bytes(b"\0\1")
    write(root / "index.csv", "file,label", "a{n}.png,big {bird}")
    assert labels_of(read()) == birds()
    (root / "index.csv").write_text("\n".join(["file,label", *(f"a{n}.png,{'ab'[n % 2]}" for n in NUMBERS)]))
    with pytest.raises(BadInput, match="labels=table or"):
        read()
    assert labels_of(read(labels="folders")) == birds() and read(labels="table").schema.classes == ("a", "b")


def test_a_table_elsewhere_and_its_faults(tmp_path, root, read):
    draw(root, "train_images/a{n}.png")
    draw(root, "test_images/b{n}.png", offset=100)
    with pytest.raises(BadInput, match="labels_path"):
        read()
    write(table := tmp_path / "elsewhere.csv", "file,label", "a{n},{bird}", range(1, 30))
    data = read(root / "train_images", labels_path=table)
    assert labels_of(data) == birds() and "not there, left out: 5" in " ".join(data.notes)
    table.write_text(table.read_text() + "\na1,crow")
    with pytest.raises(BadInput, match=r"a1\.png is listed as 'wren' in train and as 'crow'"):
        read(labels_path=table)

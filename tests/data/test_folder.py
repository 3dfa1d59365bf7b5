import os
import shutil
from itertools import permutations

import numpy as np
import pytest
import torch
from PIL import Image

from regbench.data.images import cache, decoding
from regbench.data.images.size import FOLDER, size_for
from regbench.data.new_inputs import from_images, read_new
from regbench.errors import BadInput
from tests.data.sources import load

RANDOM = np.random.default_rng(0)


def fill(folder, classes=("cat", "dög"), count=8, shape=(12, 10, 3)):
    for name in classes:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(RANDOM.integers(0, 256, shape, np.uint8)).save(folder / name / f"{number}.PNG")
    return folder


@pytest.fixture
def read(tmp_path):
    return lambda path, **keys: load("folder", path=path, root=tmp_path / "cache", **keys)


def test_a_folder_for_each_class(tmp_path, read):
    folder = fill(tmp_path / "pets")
    for stray in ".DS_Store", "cat/Thumbs.db", "cat/._0.PNG", "cat/notes.txt":
        (folder / stray).write_text("x")
    (folder / "cat/loop").symlink_to(folder)
    before = sorted(os.walk(folder))
    data = read(folder)
    assert (data.schema.classes, data.schema.shape) == (("cat", "dög"), (3, 12, 10))
    for split in data.splits.values():
        for row, image, label in zip(split.rows, split.stored(), split.targets, strict=True):
            assert np.array_equal(
                image.permute(1, 2, 0), Image.open(folder / data.schema.classes[label] / f"{row % 8}.PNG")
            )
    assert "notes.txt" in " ".join(data.notes) and sorted(os.walk(folder)) == before
    np.savez(tmp_path / "same", x=data.train.store, y=np.arange(16) // 8)
    assert load("npz", path=tmp_path / "same.npz").hash == data.hash


def test_split_folders(tmp_path, read):
    fill(tmp_path / "pets/Train", count=10, shape=(9, 9))
    fill(tmp_path / "pets/val", ("Cat", "do\u0308g"), count=3)
    data = read(tmp_path / "pets")
    assert ([len(split) for split in data.splits.values()], data.schema.shape) == ([17, 6, 3], (1, 9, 9))
    fill(tmp_path / "pets/test", ("dög",), count=4)
    data = read(tmp_path / "pets")
    assert len(data.train) == 20 and data.test.targets.tolist() == [1] * 4
    fill(tmp_path / "pets/test", ("cap",))
    with pytest.raises(BadInput, match=r"not a class of the training data\. Did you mean cat"):
        read(tmp_path / "pets")


def test_train_may_be_a_class(tmp_path, read):
    assert read(fill(tmp_path / "vehicles", ("car", "train"))).schema.classes == ("car", "train")


@pytest.mark.parametrize("names", [("training_set", "test_set"), ("seg_train", "seg_test"), ("train", "eval")])
def test_splits_under_other_names_never_become_the_classes(tmp_path, read, names):
    for name in names:
        fill(tmp_path / "pets" / name, count=2)
    with pytest.raises(BadInput, match=f"{names[0]} holds only folders"):
        read(tmp_path / "pets")


def test_every_mode_gives_the_same_picture(tmp_path):
    grey = np.kron(np.uint8([[0, 140, 30], [190, 232, 77]]), np.ones((8, 8), np.uint8))
    grey[:8, :8] = 255
    plain = Image.fromarray(grey)
    hidden = Image.fromarray(np.dstack([grey * (grey < 255)] * 3 + [np.uint8(255) * (grey < 255)]))
    turned = Image.Exif()
    turned[0x0112] = 6
    forms = {
        "grey.png": (plain, {}),
        "colour.bmp": (plain.convert("RGB"), {}),
        "palette.gif": (plain.convert("RGB").quantize(), {}),
        "alpha.png": (hidden, {}),
        "deep.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}),
        "float.tif": (Image.fromarray((grey / 255).astype(np.float32)), {}),
        "cmyk.jpg": (plain.convert("CMYK"), {"quality": 100}),
        "turned.jpg": (plain.rotate(90, expand=True), {"exif": turned, "quality": 100}),
    }
    for name, (image, options) in forms.items():
        image.save(tmp_path / name, **options)
        for channels in 1, 3:
            made = decoding.decode(str(tmp_path / name), (channels, 16, 24), "crop")
            assert np.abs(made.astype(int) - grey).max() <= 1, name


def test_other_shapes_are_cropped_or_stretched():
    image = Image.fromarray(np.kron(np.array([[0, 200, 200, 200, 0]], np.uint8), np.ones((20, 20), np.uint8)))
    assert (decoding.to_array(image, (1, 5, 5), "crop") == 200).all()
    assert decoding.to_array(image, (1, 10, 10), "stretch")[0, 0, [0, 5, 9]].tolist() == [0, 200, 0]


def test_sizes(tmp_path, read):
    folder = fill(fill(tmp_path / "pets", ["cat"], shape=(100, 70, 3)), ["dog"], shape=(80, 120))
    assert read(folder).schema.shape == (3, 64, 64)
    assert read(folder, size=16, channels=1).schema.shape == (1, 16, 16)
    assert read(folder, size=[8, 12]).schema.shape == (3, 8, 12)


def test_the_cache_is_mapped_and_notices_changes(tmp_path, read, monkeypatch):
    folder = fill(tmp_path / "pets")
    first = read(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert read(folder).hash == first.hash
    times = (folder / "cat/0.PNG").stat()
    shutil.copy(folder / "cat/1.PNG", folder / "cat/0.PNG")
    os.utime(folder / "cat/0.PNG", ns=(times.st_atime_ns, times.st_mtime_ns))
    second = read(folder)
    assert torch.equal(second.train.store[0], first.train.store[1])
    [images] = (tmp_path / "cache").rglob("*.npy")
    with images.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bytes([flipped := 255 - int(second.train.store[-1, -1, -1, -1])]))
    assert second.train.store[-1, -1, -1, -1] == flipped
    os.truncate(images, 200)
    assert read(folder).hash == second.hash


@pytest.mark.parametrize("length", [0, 100])
def test_a_damaged_image_is_named(tmp_path, read, length):
    folder = fill(tmp_path / "pets")
    os.truncate(folder / "dög/5.PNG", length)
    with pytest.raises(BadInput, match=r"5\.PNG is damaged"):
        read(folder)
    assert not list((tmp_path / "cache").rglob("*.npy"))


def test_bad_folders(tmp_path, read, monkeypatch):
    (tmp_path / "empty").mkdir()
    (fill(tmp_path / "hollow") / "bird").mkdir()
    cases = {
        tmp_path / "empty": "holds no images",
        tmp_path / "hollow": "bird holds no images",
        tmp_path / "hollow/cat": "no class folders",
        tmp_path / "hollow/cat/0.PNG": "is a file",
        fill(tmp_path / "one", ["cat"]): "one class only",
        fill(fill(tmp_path / "lonely"), ["bird"], count=1): "'bird'.*one example only",
    }
    for path, message in cases.items():
        with pytest.raises(BadInput, match=message):
            read(path)
    monkeypatch.setattr(decoding, "MOST_PIXELS", 100)
    with pytest.raises(BadInput, match="limit of 100 pixels"):
        read(fill(tmp_path / "pets"))


def test_new_images_get_the_runs_own_preparation(tmp_path, read):
    folder = fill(tmp_path / "pets")
    data = read(folder, size=6, resize="stretch")
    new = read_new(data.schema, folder, targets=True)
    assert torch.equal(new.inputs, data.train.store) and new.targets.tolist() == [0] * 8 + [1] * 8
    assert torch.equal(read_new(data.schema, folder / new.names[9]).inputs[0], data.train.store[9])
    assert read_new(data.schema, folder / "cat", targets=True).targets is None
    images = [Image.open(folder / new.names[0]), Image.open(folder / new.names[1]).copy()]
    assert torch.equal(from_images(data.schema, images), data.train.store[:2])
    images[0].close()
    with pytest.raises(BadInput, match="takes a table"):
        read_new(load("curve").schema, folder / new.names[0])


def test_only_changed_images_are_decoded_again(tmp_path, read, monkeypatch):
    folder = fill(tmp_path / "pets")
    read(folder)
    (folder / "cat/2.PNG").unlink()
    Image.new("RGB", (10, 12), "red").save(folder / "dög/4.PNG")
    decoded = []
    monkeypatch.setattr(cache, "decode", lambda file, *how: decoded.append(file) or decoding.decode(file, *how))
    changed = read(folder)
    assert decoded == [str(folder / "dög/4.PNG")]
    assert torch.equal(changed.train.store, load("folder", path=folder, root=tmp_path / "fresh").train.store)


@pytest.mark.parametrize(("shape", "wanted", "size"), [((150, 120), 112, [112, 112]), ((150, 120), 224, [150, 120])])
def test_size_follows_a_pretrained_model_and_never_enlarges(tmp_path, shape, wanted, size):
    node = {"_target_": FOLDER, "path": str(fill(tmp_path / "pets", count=1, shape=shape)), "size": "auto"}
    assert size_for(node, wanted)["size"] == size
    assert size_for(node, None) == node
    for other in {"size": 32}, {"size": "small"}, {"path": "absent"}, {"_target_": "regbench.data.arrays.Npz"}:
        assert size_for(node | other, wanted) == node | other
    fill(tmp_path / "pets", ["bird"], count=1, shape=(130, 300))
    assert size_for(node, 224)["size"] == [120, 120]


def test_folders_that_link_to_each_other(tmp_path, read):
    folder = fill(tmp_path / "pets")
    albums = [f"album {number}" for number in range(25)]
    fill(folder / "cat", albums, count=1)
    for one, other in permutations(albums, 2):
        (folder / "cat" / one / other).symlink_to(f"../{other}")
    (folder / "cat/itself").symlink_to("itself")
    os.mkfifo(folder / "cat/pipe.png")
    data = read(folder)
    assert len(data.train.store) == 16 + 25 and "not images, left out: 2" in " ".join(data.notes)
    with pytest.raises(BadInput, match="neither an image file nor a folder"):
        read_new(data.schema, folder / "cat/pipe.png")
    (folder / "cat/friends").symlink_to("../dög")
    with pytest.raises(BadInput, match="in two classes"):
        read(folder)


def test_odd_trees_get_one_message(tmp_path, read):
    (fill(tmp_path / "looped") / "cat/x.png").symlink_to("x.png")
    (fill(tmp_path / "deep") / "cat").joinpath(*"d" * 150).mkdir(parents=True)
    fill(tmp_path / "twins", ["d\u00f6g", "do\u0308g"])
    for name, message in {"looped": r"x\.png cannot be read", "deep": "100 deep", "twins": "read as 'dög'"}.items():
        with pytest.raises(BadInput, match=message):
            read(tmp_path / name)


def test_long_names_and_names_that_are_not_text(tmp_path, read):
    data = read(fill(tmp_path / "pets", ["c" * 250, os.fsdecode(b"d\xf6g")]))
    assert data.schema.classes == ("c" * 250, "d\ufffdg")
    assert read_new(data.schema, tmp_path / "pets", targets=True).names[-1] == "d\ufffdg/7.PNG"

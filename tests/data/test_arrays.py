import zipfile

import numpy as np
import pytest

from regbench.data.dataset import as_raw
from regbench.data.new_inputs import read_new
from regbench.errors import BadInput
from tests.data.sources import load

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 256, (60, 3, 8, 6), np.uint8)
ROWS, LABELS = RANDOM.normal(size=(60, 5)), np.arange(60) % 3
FORMS = {
    "bytes": IMAGES,
    "channels last": IMAGES.transpose(0, 2, 3, 1),
    "wide integers": IMAGES.astype(np.int64),
    "floats to 255": IMAGES.astype(np.float32),
    "floats to 1": IMAGES.transpose(0, 2, 3, 1) / 255,
    "16 bits": IMAGES.astype(np.uint16) * 257,
}


@pytest.fixture
def saved(tmp_path):
    def save(name="data", **arrays):
        np.savez(tmp_path / name, **arrays)
        return tmp_path / f"{name}.npz"

    return save


@pytest.mark.parametrize("form", FORMS)
def test_images_in_any_form_are_the_same_pixels(saved, form):
    data = load("npz", path=saved(x=FORMS[form], y=LABELS))
    assert data.schema.pixels and np.allclose(as_raw(data.train.store), IMAGES / 255, atol=1e-6)
    for other in FORMS.values():
        assert np.allclose(as_raw(read_new(data.schema, saved("new", x=other)).inputs), IMAGES / 255, atol=1e-6)


def test_grey_and_standardized_images(saved):
    assert load("npz", path=saved(x=IMAGES[:, 0], y=LABELS)).schema.shape == (1, 8, 6)
    data = load("npz", path=saved(x=IMAGES / 64 - 2, y=LABELS))
    assert not data.schema.pixels and np.allclose(data.train.store, IMAGES / 64 - 2)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (LABELS * 5 + 2, ("2", "7", "12")),
        (LABELS[:, None] - 1.0, ("-1", "0", "1")),
        (np.array(["ant", "bee", "é"])[LABELS], ("ant", "bee", "é")),
        (np.array([b"a", b"b", b"c"])[LABELS], ("a", "b", "c")),
        (np.eye(3)[LABELS], ("0", "1", "2")),
    ],
)
def test_labels(saved, y, classes):
    data = load("npz", path=(path := saved(X=ROWS, y=y)))
    assert data.schema.classes == classes and data.train.targets.tolist() == LABELS[data.train.rows].tolist()
    assert read_new(data.schema, path, targets=True).targets.tolist() == LABELS.tolist()


def test_the_task_follows_the_targets(saved):
    assert load("npz", path=saved(x=ROWS, y=np.arange(60) % 30)).schema.outputs == 30
    assert load("npz", path=saved(x=np.arange(150), y=np.arange(150) % 30 * 7)).schema.outputs == 30
    squares = load("npz", path=saved(x=ROWS, y=np.arange(60) ** 2))
    assert squares.schema.task == "regression" and "dataset.task=classification" in squares.notes[0]
    assert load("npz", path=saved(x=ROWS, y=LABELS), task="regression").train.targets.shape == (42, 1)
    assert load("npz", path=saved(x=ROWS, y=ROWS[:, :2])).schema.outputs == 2


def test_given_splits_are_kept(saved):
    parts = {"train": slice(30), "val": slice(30, 42), "test": slice(42, 60)}
    path = saved(
        **{f"{key}_{name}": array[part] for name, part in parts.items() for key, array in [("x", ROWS), ("y", LABELS)]}
    )
    data = load("npz", path=path)
    assert np.allclose(data.dev.stored(), ROWS[30:42]) and np.allclose(data.test.stored(), ROWS[42:])
    assert data.schema.mean == pytest.approx(ROWS[:30].mean(0), abs=1e-6)
    assert np.allclose(read_new(data.schema, path).inputs, ROWS[42:])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": ROWS, "y": LABELS.astype(object)}, "Python objects"),
        ({"data": ROWS}, "must hold x and y.*data"),
        ({"x": ROWS}, "no array y"),
        ({"x": ROWS, "y": LABELS[1:]}, "for 60 examples"),
        ({"x": np.where(ROWS > 2, np.inf, ROWS), "y": LABELS}, "holds inf in example"),
        ({"x": ROWS, "y": np.where(LABELS, 1, np.nan)}, "holds nan in example 0"),
        ({"x": ROWS, "y": LABELS * 0}, "one class only"),
        ({"x": ROWS, "y": np.r_[7, LABELS[1:]]}, "'7'.*one example only"),
        ({"x": ROWS[:0], "y": LABELS[:0]}, "no examples"),
        ({"x": ROWS.astype(str), "y": LABELS}, "must be numbers"),
        ({"x": np.zeros((60, 9, 9, 9)), "y": LABELS}, "dataset.channels"),
        ({"x": ROWS, "y": LABELS, "x_test": ROWS[:, :2], "y_test": LABELS}, "alike in every split"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES / 255, "y_test": LABELS}, "another range"),
    ],
)
def test_bad_arrays(saved, arrays, message):
    with pytest.raises(BadInput, match=message):
        load("npz", path=saved(**arrays))


def test_bad_files(tmp_path):
    (tmp_path / "text.npz").write_text("a,b")
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**7)})
    for name, message in {"text": "not an npz", "huge": "the limit", "hugo": "Did you mean huge.npz"}.items():
        with pytest.raises(BadInput, match=message):
            load("npz", path=tmp_path / f"{name}.npz")

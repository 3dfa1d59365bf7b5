import numpy as np
import pytest

from regbench.data.migration import from_format_1
from regbench.data.new_inputs import read_new
from regbench.data.source import Source
from regbench.errors import BadInput
from regbench.settings import instantiate
from tests.data.sources import load, node

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(1, 50, (40, 8)) * (np.arange(8) < RANDOM.integers(3, 9, (40, 1)))
WALKS = (100 + RANDOM.integers(-1, 2, (40, 8)).cumsum(1) + np.arange(40)[:, None]) * (IDS > 0)


@pytest.fixture
def saved(tmp_path):
    def save(x, name="data.npz"):
        np.savez(tmp_path / name, x=x, y=np.arange(len(x)) % 2)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("x", "kind", "shape"),
    [
        (RANDOM.normal(size=(40, 12, 29)), "signals", (12, 29)),
        (RANDOM.normal(size=(40, 128, 9)), "signals", (9, 128)),
        (RANDOM.random((40, 1, 50)), "signals", (1, 50)),
        (RANDOM.normal(size=(40, 12, 16)), "images", (1, 12, 16)),
        (RANDOM.integers(0, 256, (40, 16, 64), np.uint8), "images", (1, 16, 64)),
        (IDS, "tokens", (8,)),
        (IDS[:, ::-1], "tokens", (8,)),
        (IDS.astype(float), "rows", (8,)),
        (WALKS, "rows", (8,)),
        (RANDOM.poisson(2, (40, 8)), "rows", (8,)),
    ],
)
def test_auto_takes_arrays_for_what_they_plainly_are_and_says_so(saved, x, kind, shape):
    data = load("npz", path=saved(x))
    assert (data.schema.kind, data.schema.shape) == (kind, shape)
    assert sum("dataset.kind" in note for note in data.notes) == (x.ndim == 3 or x.dtype.kind == "i")


@pytest.mark.parametrize(("x", "kind"), [(RANDOM.normal(size=(40, 3, 29)), "images"), (IDS, "rows")])
def test_a_stored_run_keeps_its_kind(saved, x, kind):
    stored = {key: value for key, value in node("npz", path=saved(x)).items() if key not in ("kind", "legacy")}
    assert instantiate("dataset", from_format_1(stored), Source).load().schema.kind == kind


def test_signals_have_trains_statistics_by_channel(saved):
    x = RANDOM.normal([0, 50], [1, 9], (40, 30, 2))
    data = load("npz", path=saved(x))
    assert data.schema.mean == pytest.approx(x[data.train.rows].mean((0, 1)), abs=1e-4)
    assert data.schema.std == pytest.approx(x[data.train.rows].std((0, 1)), rel=1e-4)
    np.testing.assert_allclose(read_new(data.schema, saved(x)).inputs, x.transpose(0, 2, 1), rtol=1e-6)
    assert load("npz", path=saved(x[..., 0]), kind="signals").schema.shape == (1, 30)


def test_ids_stay_as_they_are_and_zero_pads_only_at_the_ends(saved):
    data = load("npz", path=saved(IDS))
    assert data.train.stored().tolist() == IDS[data.train.rows].tolist()
    assert (data.schema.vocabulary, data.schema.padding) == (IDS.max() + 1, 0)
    assert load("npz", path=saved(RANDOM.integers(0, 5, (40, 8))), kind="tokens").schema.padding is None
    assert load("npz", path=saved(IDS), padding="none").schema.padding is None


@pytest.mark.parametrize(("value", "shown"), [(-2, "-2"), (0.5, "0.5"), (10**9, "1000000000"), (0, "the padding")])
def test_a_wrong_id_is_named(saved, value, shown):
    x = IDS.astype(type(value))
    x[7] = value
    with pytest.raises(BadInput, match=f"{shown}.* in example 7"):
        load("npz", path=saved(x), kind="tokens")


def test_new_ids_must_be_in_the_vocabulary(saved):
    schema = load("npz", path=saved(IDS)).schema
    assert read_new(schema, saved(np.array([[3, 4]]), "new.npz")).inputs.tolist() == [[3, 4]]
    with pytest.raises(BadInput, match="holds 50 in example 1, and this model's vocabulary has the ids 0 to 49"):
        read_new(schema, saved(np.array([[3, 4], [50, 0]]), "new.npz"))

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_class_weight

from regbench.data.statistics import moments
from regbench.errors import BadInput
from tests.data.sources import load


def rows(split):
    return set(split.rows.tolist())


@pytest.fixture
def saved(tmp_path):
    def save(counts=(300, 150, 50), name="data", **arrays):
        y = np.repeat(np.arange(len(counts)), counts)
        x = np.random.default_rng(0).normal(3, 2, (len(y), 4)).astype(np.float32)
        np.savez(tmp_path / name, **{"x": x, "y": y} | arrays)
        return tmp_path / f"{name}.npz"

    return save


@settings(max_examples=25, deadline=None, derandomize=True)
@given(counts=st.lists(st.integers(2, 200), min_size=3, max_size=6), seed=st.integers(0, 2**40))
def test_splits_are_a_stratified_partition(tmp_path_factory, counts, seed):
    path, y = tmp_path_factory.mktemp("npz") / "a.npz", np.repeat(np.arange(len(counts)), counts)
    np.savez(path, x=np.arange(len(y)), y=y)
    data = load("npz", path=path, split_seed=seed, dev_size=0.2, test_size=0.25)
    assert sorted(torch.cat([split.rows for split in data.splits.values()]).tolist()) == list(range(len(y)))
    assert (len(data.dev), len(data.test)) == (round(0.2 * len(y)), round(0.25 * len(y)))
    for split in data.splits.values():
        assert split.targets.tolist() == y[split.rows.numpy()].tolist()
        expected = np.array(counts) * len(split) / len(y)
        assert np.abs(np.bincount(split.targets, minlength=len(counts)) - expected).max() <= len(counts) / 2 + 1
    assert len(data.train.targets.unique()) == len(counts)


def test_the_split_follows_the_content_and_the_split_seed_alone(saved):
    first = load("npz", path=saved())
    file, order = np.load(saved()), np.random.default_rng(1).permutation(500)
    shuffled = load("npz", path=saved(name="shuffled", x=file["x"][order], y=file["y"][order]))
    assert torch.equal(first.train.stored(), shuffled.train.stored())
    assert set(first.test.fingerprints) == set(shuffled.test.fingerprints)
    other = load("npz", path=saved(), split_seed=1)
    assert len(rows(first.test) & rows(other.test)) < 30 and first.source_hash != other.source_hash


def test_train_subsets_are_nested_and_stratified(saved):
    path = saved()
    small, middle, whole = (load("npz", path=path, train_size=size) for size in (20, 0.5, 1.0))
    assert (len(small.train), len(middle.train), len(whole.train)) == (20, 175, 350)
    assert rows(small.train) < rows(middle.train) < rows(whole.train)
    assert small.train.targets.bincount().tolist() == [12, 6, 2]
    assert rows(small.dev) == rows(whole.dev) and small.source_hash == whole.source_hash != small.hash != whole.hash


def test_label_noise_changes_exactly_its_share_of_train():
    clean, noisy, noisier = (load("fashion_small", label_noise=share) for share in (0, 0.3, 0.5))
    changed = clean.train.targets != noisy.train.targets
    assert changed.sum() == 1200
    steps = ((noisy.train.targets - clean.train.targets) % 10)[changed].bincount()
    assert steps[1:].min() > 100 and len(steps) == 10
    assert torch.equal(noisier.train.targets[changed], noisy.train.targets[changed])
    assert torch.equal(clean.dev.targets, noisy.dev.targets) and torch.equal(clean.test.targets, noisy.test.targets)
    assert load("fashion_small").hash == clean.hash != noisy.hash


def test_folds_partition_what_is_outside_test(saved):
    path = saved()
    plain, folds = load("npz", path=path), [load("npz", path=path, folds=4, fold=fold) for fold in range(4)]
    outside = rows(plain.train) | rows(plain.dev)
    assert sorted(row for data in folds for row in rows(data.dev)) == sorted(outside)
    for data in folds:
        assert rows(data.train) == outside - rows(data.dev) and rows(data.test) == rows(plain.test)
        assert data.dev.targets.bincount().tolist() == pytest.approx([63.75, 31.9, 10.6], abs=1.5)
    assert len({(data.source_hash, data.nominal_size) for data in folds}) == 1
    assert len({data.hash for data in folds}) == 4


def test_refit_trains_on_train_and_dev(saved):
    plain, refit = (load("npz", path=saved(), refit=refit) for refit in (False, True))
    assert refit.dev is None and rows(refit.train) == rows(plain.train) | rows(plain.dev)
    assert rows(refit.test) == rows(plain.test) and set(refit.held_out) == set(plain.test.fingerprints)
    assert refit.schema.mean == pytest.approx(refit.train.stored().mean(0).tolist(), rel=1e-5)


def test_twins_and_groups_stay_in_one_split(saved):
    random = np.random.default_rng(0)
    x, groups = np.arange(500.0), random.integers(0, 120, 500)
    x[:30] = x[-30:]
    for fold in range(3):
        data = load("npz", path=saved(x=x, who=groups), group="who", folds=3, fold=fold)
        for values in x, groups:
            parts = [set(values[split.rows.numpy()]) for split in data.splits.values()]
            assert sum(map(len, parts)) == len(set(values))


@pytest.mark.parametrize("seed", range(6))
def test_a_group_too_large_for_dev_or_test_goes_to_train(saved, seed):
    groups = np.where(np.arange(500) % 5 < 3, -1, np.arange(500) // 5)
    data = load("npz", path=saved(who=groups), group="who", split_seed=seed)
    for split in data.dev, data.test:
        assert np.abs(np.bincount(split.targets) - [45, 22.5, 7.5]).max() <= 3


def test_groups_that_twins_join_are_told_of(saved):
    path = saved(x=np.arange(500.0) % 499, who=np.arange(500) // 200)
    with pytest.raises(BadInput, match=r"only 2 separate groups.*makes 2 of the 3"):
        load("npz", path=path, group="who")


def test_a_class_that_a_split_lacks_is_told_of(saved):
    data = load("npz", path=saved(who=np.minimum(np.arange(500), 450)), group="who")
    lacking = [name for name, split in data.splits.items() if 2 not in split.targets]
    told = [note for note in data.notes if "no example" in note]
    assert len(lacking) == 2 and told == [f"Classes with no example in {name}: 1, such as '2'." for name in lacking]


def test_the_seed_chooses_among_classes_too_small_for_every_split(saved):
    scored = [set(load("npz", path=saved([4] * 30), split_seed=seed).test.targets.tolist()) for seed in range(8)]
    assert set.union(*scored) == set(range(30))


def test_twins_across_given_splits_are_counted(saved):
    x = np.arange(500.0)
    assert (
        load("npz", path=saved(x=x, x_test=x[-9:] + 2, y_test=np.full(9, 2)), dev_size=3, overlap="keep")
        .notes[1]
        .endswith(": 7.")
    )


def test_rows_of_few_kinds_are_split_as_samples(saved):
    data = load("npz", path=saved(x=np.arange(500) % 4))
    assert all(len(split.stored().unique()) == 4 for split in data.splits.values())
    assert len(data.held_out) == 0 and "distinct" in " ".join(data.notes)


def test_held_out_is_dev_and_test(saved):
    data = load("npz", path=saved(), train_size=20)
    assert set(data.held_out) == {*data.dev.fingerprints, *data.test.fingerprints}


def test_lopsided_classes(saved):
    data = load("npz", path=saved(), class_weight="balanced")
    expected = compute_class_weight("balanced", classes=np.arange(3), y=data.train.targets.numpy())
    assert data.class_weights.tolist() == pytest.approx(expected)
    assert data.metric == "balanced_accuracy" and "60.0% accuracy and 33.3% balanced" in data.notes[-1]
    even = load("npz", path=saved((200, 100)))
    assert (even.metric, even.class_weights) == ("accuracy", None)


@pytest.mark.parametrize("shape", [(70_000, 1, 1, 2), (300, 3, 40, 30)])
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_moments_match_numpy(shape, kind):
    store = (np.random.default_rng(0).integers(252, 256, shape) + (kind is np.float32) * 1e6).astype(kind)
    chosen = np.arange(1, len(store))
    raw = store[chosen].astype(float) / (255 if kind is np.uint8 else 1)
    mean, std = moments(store, chosen)
    assert mean == pytest.approx(raw.mean((0, 2, 3))) and std == pytest.approx(raw.std((0, 2, 3)), rel=1e-6)
    assert set(moments(np.full(shape, 7, kind), chosen)[1]) == {1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train_size": 351}, "train_size=351 is too many: that split has 350"),
        ({"dev_size": 0.5, "test_size": 0.5}, "dev_size=0.5 leaves nothing"),
        ({"test_size": 0}, "test_size=0 will not do"),
        ({"fold": 1}, "needs the number of folds"),
        ({"folds": 3, "fold": 3}, "0 to 2"),
        ({"folds": 600}, "too few"),
        ({"task": "regression", "label_noise": 0.1}, "needs classes"),
        ({"task": "regression", "class_weight": "balanced"}, "needs classes"),
    ],
)
def test_bad_keys(saved, keys, message):
    with pytest.raises(BadInput, match=message):
        load("npz", path=saved(), **keys)

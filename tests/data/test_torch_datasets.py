import io
import json
import pickle
import random
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import regbench
from regbench import BadInput
from regbench.api.storing import data_keys
from regbench.cli.main import main
from regbench.data.lazy import items as items_module
from regbench.data.lazy.items import Items, _Reader
from regbench.runs import checkpoint
from regbench.runs.record import Record
from regbench.training.batches import batches
from tests.training.tiny import config_of, state_from

TINY = ["model=linear", "epochs=3", "batch_size=8", "device=cpu", "optimizer.lr=0.01"]
OWN_MODULE = """
import torch
from torch.utils.data import TensorDataset
from regbench.data.synthetic import Curve

class MyCurve(Curve):
    pass

def blobs(count, channels=1, root=None):
    y = torch.arange(count) % 2
    return TensorDataset(torch.randn(count, channels, 4, 4) + y[:, None, None, None], y)
"""


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(items_module, "BLOCK_ITEMS", 5)  # so that there is work for several workers


class Changed(Dataset):
    """Gives `change(index, input, target)` for each item."""

    def __init__(self, x, y, change=lambda index, x, y: (x, y)):
        self.x, self.y, self.change = x, y, change

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.change(index, self.x[index], self.y[index])


class Stream(IterableDataset):
    def __iter__(self):
        return iter([])


def images(count=40, seed=0):
    y = torch.arange(count) % 2
    noise = torch.rand(count, 3, 6, 5, generator=torch.Generator().manual_seed(seed))
    return (noise + y[:, None, None, None]) / 2, y


def jitter(index, x, y):
    return x + 0.1 * (torch.randn(x.shape) + np.random.normal() + random.gauss()), y


def augmented(change=jitter):
    dev, test = (TensorDataset(*images(10, seed)) for seed in (1, 2))
    return {"train": Changed(*images(), change), "dev": dev, "test": test}


def train(dataset, *overrides, **keys):
    return regbench.train(*TINY, *overrides, dataset=dataset, quiet=True, **keys)


def state_of(dataset, *overrides):
    return state_from(config_of(f"dataset._target_={data_keys(dataset, None)['dataset._target_']}", *TINY, *overrides))


def weights(run):
    return torch.cat([values.flatten() for values in run.model.state_dict().values()]).tolist()


def example_arrays(kind):
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    return {
        "rows": (rng.normal(size=(60, 4)), rng.normal(size=(60, 2))),
        "bytes, channels last": (rng.integers(0, 256, (60, 6, 5, 3), np.uint8), np.array(["b", "a", "c"])[y]),
        "floats to 255": (rng.integers(0, 256, (60, 1, 6, 6)).astype(np.float32), y),
        "signals": (rng.normal(size=(60, 2, 20)), y),
        "tokens": (rng.integers(1, 50, (60, 9)) * (np.arange(9) < rng.integers(3, 10, (60, 1))), y),
        "several labels": (rng.normal(size=(60, 4)), rng.integers(0, 2, (60, 3))),
    }[kind]


@pytest.mark.parametrize("kind", ["rows", "bytes, channels last", "signals", "tokens", "several labels"])
def test_a_dataset_trains_as_its_arrays_do_whether_it_is_lazy_or_not(kind):
    x, y = example_arrays(kind)
    keys = ["model=auto"] if kind == "tokens" else ["model=linear"]
    keys += ["epochs=2", "dataset.folds=3", "dataset.fold=1", "dataset.train_size=0.8"]
    keys += ["dataset.label_noise=0.2"] if y.ndim == 1 else []
    expected, *runs = (
        regbench.train(*keys, *more, dataset=dataset, quiet=True)
        for dataset, more in [((x, y), []), (Changed(x, y), []), (Changed(x, y), ["dataset.lazy=true"])]
    )
    for run in runs:
        assert run.metrics == expected.metrics
        assert weights(run) == weights(expected)
        assert run.result["environment"]["data_hash"] == expected.result["environment"]["data_hash"]


def test_lazy_floats_that_run_to_255_are_pixels():
    x, y = example_arrays("floats to 255")
    split = state_of(Changed(x, y), "dataset.lazy=true").splits["test"]
    np.testing.assert_allclose(split.stored(), x[split.origins] / 255)


def test_only_what_is_small_and_fixed_is_kept_in_memory(monkeypatch):
    x, y = images()
    assert isinstance(state_of(TensorDataset(x, y)).splits["train"].store, torch.Tensor)
    monkeypatch.setattr("regbench.data.lazy.scanning.MOST_HELD_BYTES", 20 * x[0].nbytes)
    splits = state_of(augmented(lambda index, x, y: (x, y))).splits
    assert splits["train"].store.nbytes == 20 * x[0].nbytes  # dev and test
    assert torch.equal(splits["train"].stored(), x[splits["train"].origins])
    assert torch.equal(splits["test"].stored(), images(10, 2)[0])


def test_one_item_beyond_white_makes_lazy_images_measurements():
    x, y = images(600)
    assert state_of(Changed(x, y), "dataset.lazy=true").plan.data.schema.pixels
    x[1, 0, 0, 0] = -3  # It is not among the items that are sampled.
    assert not state_of(Changed(x, y), "dataset.lazy=true").plan.data.schema.pixels


@pytest.mark.parametrize("draw", [lambda: float(torch.rand(())), lambda: np.random.random(), lambda: random.random()])
def test_each_item_epoch_and_seed_has_its_own_draw(draw):
    dataset, seen = augmented(lambda index, x, y: (torch.full_like(x, draw()), y)), []
    for seed in 0, 1:
        state = state_of(dataset, f"seed={seed}")
        for first_step in 0, state.plan.steps_per_epoch:
            epoch = batches(state.splits["train"], state.plan, state.stack, state.streams["order"], first_step)
            seen += [value for batch in epoch for value in batch.inputs[:, 0, 0, 0].tolist()]
    assert len(set(seen)) == 160
    assert np.mean(seen) == pytest.approx(0.5, abs=0.07)


def test_a_random_dataset_repeats_under_any_workers_and_leaves_the_generators_alone():
    def states():
        return pickle.dumps([torch.get_rng_state().tolist(), np.random.get_state(), random.getstate()])

    before, keys = states(), ["model=mlp", "model.widths=[8]", "+reg=dropout", "epochs=2"]
    alone = regbench.train(*keys, dataset=augmented(), quiet=True)
    assert states() == before
    torch.rand(1), np.random.rand(), random.random()
    study = regbench.sweep(*keys, "seed=0,1", "workers=2", "dataset.loader_workers=2", dataset=augmented(), quiet=True)
    runs = {run.config["seed"]: run for run in map(regbench.api.results.Run, study.folder.glob("*seed=*"))}
    assert runs[0].metrics == alone.metrics != runs[1].metrics


def test_a_random_dataset_resumes_exactly_and_is_scored_again(tmp_path, monkeypatch):
    whole, epoch = train(augmented()), Record.epoch

    def interrupted(self, *arguments):
        if len(self.history) == 2:
            raise KeyboardInterrupt
        epoch(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(Record, "epoch", interrupted)
        train(augmented(), folder="cut")
    regbench.objects._known.clear()  # as in another process
    regbench.data.loading.forget_data()
    assert not main(["resume", "cut", "--trust", "dataset.loader_workers=1"])
    assert weights(regbench.api.results.Run("cut")) == weights(whole)
    assert not main(["eval", "cut", "--trust"])
    scored = json.loads((tmp_path / "cut" / "eval.json").read_text())
    assert scored["clean"]["loss"] == pytest.approx(whole.metrics["test"]["loss"])


def test_a_file_that_the_dataset_keeps_open_is_read_rightly_by_several_workers(tmp_path):
    values = np.arange(400 * 3000, dtype=np.float32).reshape(400, -1)
    values.tofile(tmp_path / "values")
    with (tmp_path / "values").open("rb", buffering=0) as file:

        def read(index, x, y):
            file.seek(index * values[0].nbytes)
            threading.Event().wait(0.0002)
            return np.frombuffer(file.read(values[0].nbytes), np.float32), y

        items = Items({"train": Changed(values, np.arange(400), read)}, workers=2)
        found = [block.inputs for block in items.load(items.blocks_of(np.arange(400)))]
    np.testing.assert_array_equal(np.concatenate(found), values)


def test_a_spawned_loader_worker_gets_classes_that_it_cannot_import():
    items = Items({"train": Changed(*images(), lambda index, x, y: jitter(index, x, y))}, workers=0)
    reader = _Reader(items, [np.arange(3)], seed=5)
    assert torch.equal(pickle.loads(pickle.dumps(reader))[0][0], reader[0][0])


def test_pil_images_and_the_names_of_classes(tmp_path):
    pixels = (images()[0] * 255).byte().permute(0, 2, 3, 1).numpy()
    for index, image in enumerate(pixels):
        folder = tmp_path / "photos" / ("cat", "dog")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index:02}.png")
    files = sorted((tmp_path / "photos").glob("*/*"))
    photos = Changed(files, np.repeat([0, 1], 20), lambda index, file, y: (Image.open(file).copy(), y))
    photos.classes = ["cat", "dog"]
    run = train(ConcatDataset([Subset(photos, range(0, 40, 2)), Subset(photos, range(1, 40, 2))]))
    assert run.model.classes == ["cat", "dog"]
    assert run.model.predict([Image.fromarray(image) for image in pixels[:2]]).tolist() == ["cat", "dog"]
    assert weights(train(photos)) == weights(train("folder", f"dataset.path={tmp_path / 'photos'}"))


def test_classes_keep_their_order_and_must_agree():
    splits = augmented()
    splits["train"].classes = ["zebra", "ant", "unseen"]
    assert state_of(splits).plan.data.schema.classes == ("zebra", "ant", "unseen")
    splits["dev"].classes = ["ant", "zebra"]
    with pytest.raises(BadInput, match=r"other classes.*dev has 2: ant, zebra"):
        train(splits)


def test_classes_name_the_columns_of_a_multi_hot_target():
    dataset = Changed(*example_arrays("several labels"))
    dataset.classes = ["sea", "boat", "sun"]
    assert state_of(dataset).plan.data.schema.labels == ("sea", "boat", "sun")


def test_a_function_or_a_source_from_the_command_line(tmp_path, monkeypatch):
    (tmp_path / "own_sets.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    blobs = ["dataset._target_=own_sets.blobs", *TINY]
    first, second = (regbench.train(*blobs, "+dataset.count=40", "+dataset.channels=2", quiet=True) for _ in range(2))
    assert (first.config["dataset"]["choice"], first.model.schema.shape) == ("custom", (2, 4, 4))
    assert weights(first) == weights(second)  # though it draws its data
    assert first.result["environment"]["code_hashes"].keys() == {"dataset._target_"}
    assert main(["eval", str(first.folder)]) == 2  # without trust
    curve = ["dataset._target_=own_sets.MyCurve", "+dataset.rows=50", "+dataset.noise=0", "+dataset.seed=0"]
    assert regbench.train(*curve, *TINY, quiet=True).result["data"]["task"] == "regression"
    for more, message in [
        ([], r"Add \+dataset.count="),
        (["+dataset.cuont=3"], "Did you mean count"),
        (["+dataset.count=many"], "fails: TypeError"),
        (["dataset=mnist"], "both choose the dataset"),
    ]:
        with pytest.raises(BadInput, match=message):
            regbench.train(*blobs, *more, quiet=True)


def test_a_dataset_is_named_by_its_content_and_a_mapped_file_is_not_copied(tmp_path):
    def file_of(dataset):
        return tmp_path / data_keys(dataset, None)["dataset._target_"]

    assert file_of(TensorDataset(*images())) == file_of(TensorDataset(*images()))
    others = [TensorDataset(*images(seed=1)), *(Subset(TensorDataset(*images()), range(n)) for n in (30, 31))]
    others += [Changed(*images(), lambda index, x, y: (x + 1, y)), Changed(*images(), lambda index, x, y: (x + 2, y))]
    assert len({file_of(dataset) for dataset in [TensorDataset(*images()), *others]}) == 6

    np.save(tmp_path / "x.npy", np.arange(400_000.0).reshape(100, -1))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")[20:]
    file = file_of(Changed(mapped, np.arange(80)))
    assert file.stat().st_size < 10_000
    np.testing.assert_array_equal(pickle.loads(file.read_bytes())()["train"].x, mapped)


def test_a_teacher_that_saw_a_lazy_test_is_refused():
    dataset = TensorDataset(*images())
    teacher = train(dataset, "dataset.lazy=true")
    distill = ["+reg=distill", f"reg.distill.teacher={teacher.folder}", "dataset.lazy=true"]
    assert train(dataset, *distill).status == "finished"
    with pytest.raises(BadInput, match="dev and test examples"):
        train(dataset, *distill, "dataset.split_seed=1")


def cut_short():
    Image.fromarray(np.arange(900, dtype=np.uint8).reshape(30, 30)).save(file := io.BytesIO(), "BMP")
    return Image.open(io.BytesIO(file.getvalue()[:-100]))


def at_7(change):
    return Changed(*images(), lambda index, x, y: change(x, y) if index == 7 else (x, y))


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (at_7(lambda x, y: (x[:, :4], y)), r"input of item 7 of the Dataset is float32 of shape \(3, 4, 5\), and"),
        (at_7(lambda x, y: (x.byte(), y)), "input of item 7 of the Dataset is uint8"),
        (at_7(lambda x, y: (x, "cat")), "target of item 7 of the Dataset is <U3"),
        (at_7(lambda x, y: 1 / 0), "Reading item 7 of the Dataset fails: ZeroDivisionError"),
        (at_7(lambda x, y: (cut_short(), y)), "Reading item 7 of the Dataset fails: OSError"),
        (at_7(lambda x, y: (x, y, y)), "pair of .* item 7 of the Dataset is a tuple of 3"),
        (at_7(lambda x, y: {"x": x, "y": y}), "pair of .* item 7 of the Dataset is a dict"),
        (at_7(lambda x, y: ({"x": x}, y)), "input of item 7 of the Dataset is a dict"),
        (at_7(lambda x, y: ([x, y], y)), "input of item 7 of the Dataset is a list"),
        (at_7(lambda x, y: (x, None)), "target of item 7 of the Dataset is a NoneType"),
        (at_7(lambda x, y: (x / 0, y)), "input of item 7 of the Dataset holds NaN or infinity"),
        (augmented() | {"test": at_7(lambda x, y: (x, np.nan))}, "target of item 7 of the test Dataset holds NaN"),
        (Changed(*images(), jitter), "needs a dev and a test of its own"),
        (augmented() | {"dev": None}, "needs a dev and a test of its own"),
        (augmented() | {"dev": at_7(lambda x, y: jitter(7, x, y))}, "items of the dev Dataset are random"),
        (augmented(lambda index, x, y: (x, random.random())), "target of item 0 of the train Dataset changes"),
        (augmented(lambda index, x, y: (x + np.random.default_rng().random(), y)), "no run could be repeated"),
        (Stream(), "IterableDataset"),
        (DataLoader(TensorDataset(*images())), r"Give its \.dataset"),
        (TensorDataset(*images(0)), "no items"),
        (Changed(*images(), threading.Lock()), "cannot be sent to workers"),
    ],
)
def test_bad_datasets(dataset, message):
    with pytest.raises(BadInput, match=message):
        train(dataset)


def test_a_worker_gives_the_same_message_and_random_items_make_no_folds():
    broken = Changed(*images(600), lambda index, x, y: (x, y) if index != 1 else 1 / 0)
    with pytest.raises(BadInput, match=r"^Reading item 1 of the Dataset fails: ZeroDivisionError: division by zero\.$"):
        train(broken, "dataset.loader_workers=1")
    with pytest.raises(BadInput, match="would score train's items"):
        train(augmented(), "dataset.folds=3")

import gzip
import hashlib
import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from scipy.io import savemat
from torchvision import datasets

from regbench.data.named import IDX_FILES
from regbench.errors import BadInput
from tests.data.sources import load, source

RANDOM = np.random.default_rng(0)


def write_idx(folder, images, labels, test):
    folder.mkdir(parents=True)
    for name, array in zip(IDX_FILES, [*np.split(images, [-test]), *np.split(labels, [-test])], strict=True):
        (folder / name).write_bytes(np.array([2048 + array.ndim, *array.shape], ">i4").tobytes() + array.tobytes())


def write_mnist(folder):
    write_idx(folder, RANDOM.integers(0, 256, (120, 28, 28), np.uint8), np.arange(120, dtype=np.uint8) % 10, 20)


def assert_equal_to(data, reference):
    pictures = np.stack([np.atleast_3d(picture) for picture, _ in reference]).transpose(0, 3, 1, 2)
    assert np.array_equal(data.test.stored(), pictures)
    assert data.test.targets.tolist() == [label for _, label in reference]


def test_fashion_small_is_balanced():
    data = load("fashion_small")
    counts = {name: split.targets.bincount().tolist() for name, split in data.splits.items()}
    assert counts == {"train": [400] * 10, "dev": [100] * 10, "test": [200] * 10}
    assert data.schema.classes == tuple(datasets.FashionMNIST.classes) and data.schema.pixels
    assert data.schema.std[0] == pytest.approx((data.train.stored() / 255).std().item(), rel=1e-4)
    assert len(set(data.held_out)) == 3000


def test_fashion_small_keeps_its_splits():
    """The images were cut from these very splits of fashion_mnist. If splitting changes, they must be cut again."""
    assert load("fashion_small").hash == "56821d5a46d687b6"


def test_idx_files_read_as_torchvision_reads_them_without_importing_it(tmp_path):
    write_mnist(tmp_path / "MNIST/raw")
    data = load("mnist", root=tmp_path)
    assert_equal_to(data, datasets.MNIST(tmp_path, train=False))
    assert (len(data.train), len(data.dev)) == (90, 10)
    code = f"from tests.data.sources import load; load('mnist', root={str(tmp_path)!r}); import sys; "
    code += "sys.exit('torchvision' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


@pytest.mark.parametrize(
    ("name", "kind", "prefix"), [("cifar10", datasets.CIFAR10, ""), ("cifar100", datasets.CIFAR100, "fine_")]
)
def test_cifar_reads_as_torchvision_reads_it(tmp_path, monkeypatch, name, kind, prefix):
    folder = tmp_path / kind.base_folder
    folder.mkdir()
    for file, _ in kind.train_list + kind.test_list:
        batch = {"data": RANDOM.integers(0, 256, (20, 3072), np.uint8), f"{prefix}labels": [0, 1] * 10}
        (folder / file).write_bytes(pickle.dumps(batch, protocol=3))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: ["a", "b"]}))
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    assert_equal_to(load(name, root=tmp_path), kind(tmp_path, train=False))

    (folder / kind.meta["filename"]).write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(BadInput, match=r"damaged.*getcwd"):
        load(name, root=tmp_path)


def test_svhn_reads_as_torchvision_reads_it(tmp_path, monkeypatch):
    for split in "train", "test":
        images, labels = RANDOM.integers(0, 256, (32, 32, 3, 30), np.uint8), np.arange(30)[:, None] % 10 + 1
        savemat(tmp_path / f"{split}_32x32.mat", {"X": images, "y": labels})
    monkeypatch.setattr("torchvision.datasets.svhn.check_integrity", lambda *_: True)
    assert_equal_to(load("svhn", root=tmp_path), datasets.SVHN(tmp_path, split="test"))


@pytest.mark.parametrize("file", IDX_FILES)
def test_a_truncated_file_is_bad_input(tmp_path, file):
    write_mnist(tmp_path / "MNIST/raw")
    load("mnist", root=tmp_path)
    os.truncate(tmp_path / "MNIST/raw" / file, 20)
    with pytest.raises(BadInput, match="damaged"):
        load("mnist", root=tmp_path)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    write_mnist(folder)
    resources = []
    for name in IDX_FILES:
        (folder / f"{name}.gz").write_bytes(packed := gzip.compress((folder / name).read_bytes()))
        resources.append((f"{name}.gz", hashlib.md5(packed).hexdigest()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(datasets.MNIST, "resources", resources)
        yield folder
        server.shutdown()


def test_a_failed_download_leaves_nothing_and_the_next_succeeds(tmp_path, mirror, capsys):
    root, last = tmp_path / "root", mirror / f"{IDX_FILES[-1]}.gz"
    whole = last.read_bytes()
    for damage in last.unlink, lambda: last.write_bytes(whole[:10]):
        damage()
        with pytest.raises(BadInput, match="could not be downloaded"):
            load("mnist", root=root)
        assert not list(root.rglob("*ubyte*"))
    last.write_bytes(whole)
    assert_equal_to(load("mnist", root=root), datasets.MNIST(root, train=False))
    printed = capsys.readouterr()
    assert not printed.out and "%" in printed.err


def test_synthetic_states_the_textbook_setting():
    keys = {"rows": 220, "dev_size": 100, "test_size": 100, "features": 200, "informative": "all"}
    data = load("synthetic", **keys, weight=0.01, bias=0.05, noise=0.01, standardize=False)
    x, y = data.test.stored(), data.test.targets[:, 0]
    assert data.train.stored().shape == (20, 200) and x.std() == pytest.approx(1, abs=0.02)
    assert (y - 0.05 - 0.01 * x.sum(1)).square().mean().sqrt() == pytest.approx(0.01, rel=0.2)
    assert (data.schema.target_mean, data.schema.target_std, data.metric) == ((0,), (1,), "rmse")


def test_only_the_informative_features_matter():
    sparse = source("synthetic", features=20, informative=3, noise=0)
    data = sparse.load()
    solution = torch.linalg.lstsq(data.train.stored(), data.train.targets).solution[:, 0]
    assert solution.tolist() == pytest.approx(sparse.coefficients(), abs=1e-4)
    assert (solution.abs() > 1e-4).sum() == 3
    assert data.schema.target_std[0] == pytest.approx(data.train.targets.std(correction=0).item())


def test_curve_is_a_noisy_sine():
    data = load("curve")
    assert len(data.train) == 30
    assert (data.test.targets - torch.sin(torch.pi * data.test.stored())).std() == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"informative": 101}, "at most"),
        ({"rows": 10**7, "features": 10**4}, "too many"),
        ({"task": "classification"}, "is a regression"),
    ],
)
def test_bad_synthetic_keys(keys, message):
    with pytest.raises(BadInput, match=message):
        load("synthetic", **keys)

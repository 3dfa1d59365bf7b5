import pytest
import torch
from hypothesis import settings

from tests.training.tiny import run_command, write_images

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    torch.set_num_threads(1)  # the tests themselves run one to a core
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def on_meta(monkeypatch):
    """Runs go on the device that has no values, so any read of one fails, as do most tensors left on the CPU."""
    monkeypatch.setattr("regbench.training.hardware.choose_device", lambda name: torch.device("meta"))
    for kernel in "_fused_sgd_", "_fused_adam_", "_fused_adamw_":  # which that device lacks
        monkeypatch.setattr(torch, kernel, lambda weights, gradients, *_, **__: torch._foreach_add_(weights, gradients))


@pytest.fixture(scope="session")
def tiny_images(tmp_path_factory):
    """The overrides of a tiny run on colour images that are not square."""
    return write_images(tmp_path_factory.mktemp("tiny") / "images.npz")


@pytest.fixture(scope="session")
def tiny_teacher(tmp_path_factory, tiny_images):
    folder = tmp_path_factory.mktemp("teacher")
    run_command(folder, *tiny_images, "model=mlp", "model.widths=[16]", "seed=7")
    return folder


@pytest.fixture(scope="session")
def binding(tiny_teacher):
    """For a regularizer, the values that make it act on a tiny run. Most need none."""
    values = {
        "distill": {"teacher": tiny_teacher},
        "early_stopping": {"patience": 1, "min_delta": 100},
        "flooding": {"level": 5},
        "max_norm": {"c": 0.5},
        "norm_constraint": {"theta": 30},
        "spectral_norm": {"c": 0.3},
        "swa": {"start": 0.2},
        "adversarial": {"steps": 2},
        "trades": {"steps": 2},
        "stochastic_depth": {"p": 0.5},
    }
    return lambda *names: [f"reg.{name}.{key}={value}" for name in names for key, value in values.get(name, {}).items()]

import pytest
import torch

from regbench.training import hardware
from regbench.training.job import prepare
from tests.training.tiny import config_of


def test_auto_keeps_to_float32_on_a_cpu_without_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE")
    hardware._cpu_has_bf16.cache_clear()
    try:
        assert prepare(config_of("device=cpu")).config["precision"] == "fp32"
    finally:
        hardware._cpu_has_bf16.cache_clear()


def test_a_tiny_job_gets_float32_and_one_thread():
    config = prepare(config_of("dataset=synthetic", "model=linear")).config
    assert (config["precision"], config["threads"]) == ("fp32", 1)


@pytest.mark.parametrize(("gpus", "mps", "expected"), [(0, False, "cpu"), (2, False, "cuda:0"), (0, True, "mps")])
def test_auto_finds_the_accelerator(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert hardware.choose_device("auto") == torch.device(expected)

import pytest
import torch

from regbench.training import hardware
from regbench.training.hardware import without_tf32
from regbench.training.prepare import prepare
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
    monkeypatch.setattr(hardware, "usable_gpus", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert hardware.choose_device("auto") == torch.device(expected)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a card that is counted and cannot be used")
def test_a_card_that_cannot_be_used_leaves_the_cpu_and_says_why(monkeypatch):
    told = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "tell", lambda line, trouble: told.append(line))
    monkeypatch.setattr(hardware, "usable_gpus", hardware.usable_gpus.__wrapped__)
    assert hardware.choose_device("auto") == torch.device("cpu")
    assert "The GPU cannot be used" in told[0]


def test_running_out_of_memory_is_recognized_on_every_device():
    errors = RuntimeError("MPS backend out of memory"), RuntimeError("can't allocate memory"), MemoryError()
    assert all(map(hardware.is_out_of_memory, errors)) and not hardware.is_out_of_memory(RuntimeError("shape"))


def test_float32_scoring_on_a_gpu_switches_tf32_off_for_its_own_time():
    with without_tf32(torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32

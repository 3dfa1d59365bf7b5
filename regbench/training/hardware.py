"""The device, precision and threads of a run. `auto` goes by the hardware and the job, never by a timing."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

import torch
from torch import nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.network import is_convolutional
from regbench.progress import tell
from regbench.spinning import MOST_AUTO_THREADS

Precision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

TORCH_THREADS = torch.get_num_threads()  # the physical cores that the process may use, or OMP_NUM_THREADS
# Multiply-adds in a batch's forward pass.
WORK_FOR_A_THREAD = 3_000_000
WORK_FOR_HALF_PRECISION = 16_000_000  # below it, the casts cost more than they save


_most_threads, _own_gpu = MOST_AUTO_THREADS, 0


def keep_to(threads: int, gpu: int | None) -> None:
    """Sets what `auto` may take in this process, which is one of several workers."""
    global _most_threads, _own_gpu
    _most_threads, _own_gpu = min(threads, MOST_AUTO_THREADS), gpu or 0


def choose_device(name: str) -> torch.device:
    gpus, has_mps = (0, False) if name == "cpu" else (usable_gpus(), torch.backends.mps.is_available())
    available = ["cpu", *(f"cuda:{index}" for index in range(gpus)), *(["mps"] if has_mps else [])]
    if name == "auto":
        return torch.device(f"cuda:{_own_gpu}" if gpus else available[-1])
    if not re.fullmatch(r"cpu|cuda(:\d+)?|mps", name):
        raise BadInput(f"device={name} is unknown. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if (exact := f"cuda:{_own_gpu}" if name == "cuda" else name) not in available:
        raise BadInput(f"device={name}, but torch finds no such GPU here. Use device={' or '.join(available)}.")
    return torch.device(exact)


@cache
def usable_gpus() -> int:
    """Counts the CUDA GPUs, or returns 0 if a trial operation on one fails.

    torch alone would also count a card that is too old for its kernels, or whose driver is.
    """
    count = torch.cuda.device_count()
    try:
        if count:
            torch.ones(1, device=f"cuda:{_own_gpu}").add(1).item()
    except (RuntimeError, AssertionError) as error:
        tell(f"The GPU cannot be used, so device=auto is the CPU: {str(error).strip().splitlines()[0]}", trouble=True)
        return 0
    return count


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the error means that memory ran out. On a CPU and on MPS, torch says so in a plain RuntimeError."""
    words = ("can't allocate memory", "out of memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(each in str(error) for each in words)


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """Switches off TF32 inside the block.

    cuDNN's float32 convolutions keep only 10 bits by default, which is too few for figures called float32.
    """
    if device.type != "cuda":
        yield
        return
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def batch_work(model: nn.Module, schema: Schema, batch_size: int) -> int:
    """Estimates the multiply-adds in a batch's forward pass, for choosing threads and precision.

    A kernel is taken to be reused at about a tenth of the input's positions.
    """
    reuse = (
        max(schema.shape[-1] * schema.shape[-2] // 10, 1) if is_convolutional(model) and len(schema.shape) > 1 else 1
    )
    return batch_size * sum(p.numel() * (reuse if p.ndim > 2 else 1) for p in model.parameters())


def choose_precision(name: Precision | Literal["auto"], device: torch.device, work: int) -> Precision:
    has_bf16 = _has_fast_bf16(device)
    if name == "bf16" and device.type == "cuda" and not has_bf16:
        raise BadInput("precision=bf16 is beyond this GPU. Use precision=fp16 or fp32.")
    if name != "auto":
        return name
    if work < WORK_FOR_HALF_PRECISION:
        return "fp32"
    return "bf16" if has_bf16 else "fp16" if device.type == "cuda" else "fp32"


def choose_threads(work: int) -> int:
    return max(1, min(TORCH_THREADS, _most_threads, work // WORK_FOR_A_THREAD))


def use_threads(threads: int) -> None:
    _keep_freed_memory()
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and _cpu_has_bf16()


@cache
def _cpu_has_bf16() -> bool:
    """Whether the CPU has native bfloat16 that oneDNN may use.

    oneDNN also emulates bfloat16 on plain AVX-512, more slowly than float32, so the CPU is asked as well.
    """
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "DEFAULT"
    uncapped = re.search("DEFAULT|ALL|BF16|FP16|AMX|AVX10", cap.upper()) is not None
    return uncapped and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@cache
def _keep_freed_memory() -> None:
    """Tells glibc to keep large freed blocks, or every step would fault its feature maps in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in trim_threshold, mmap_threshold:
            ctypes.CDLL(None).mallopt(setting, 2**30)

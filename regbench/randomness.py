"""Each consumer of randomness has its own stream, derived from the seed, its name and the epoch.

That one rule gives paired comparisons between stacks, independence of their listing order, and exact resuming.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_64_intdigest

from regbench.transfer import send

CPU = torch.device("cpu")


def derive_seed(seed: int, name: str, epoch: int = 0) -> int:
    return xxh3_64_intdigest(f"{seed}/{name}/{epoch}".encode())


@contextmanager
def seeded(seed: int, name: str) -> Iterator[None]:
    """Seeds the global generators on the CPU from the seed and the name, and restores them after the block."""
    with _globals_restored():
        seed_globals(derive_seed(seed, name))
        yield


@contextmanager
def _globals_restored() -> Iterator[None]:
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


def seed_globals(seed: int) -> None:
    """Seeds torch's, numpy's and Python's generators. numpy's gets another seed, or it would draw as torch's does."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(~(seed >> 32) & 0xFFFFFFFF)
    random.seed(seed)


class Stream:
    """The random generators of one consumer.

    Draw choices (an operation, a λ, a box) from `host` and `put` them on the device; draw large tensors there.
    """

    def __init__(self, seed: int, name: str, device: torch.device = CPU) -> None:
        self.seed, self.name, self.device = seed, name, device
        self.generator = torch.Generator("cpu" if device.type == "meta" else device)
        self.start(epoch=0)

    def start(self, epoch: int) -> None:
        seed = derive_seed(self.seed, self.name, epoch)
        self.host = np.random.Generator(np.random.SFC64(seed))
        self.generator.manual_seed(seed)

    def put(self, values: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        """Copies host draws to the device."""
        return send(torch.as_tensor(values, dtype=dtype), self.device)

    def normal(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).normal_(generator=self.generator)

    def uniform(self, like: Tensor, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty_like(like).uniform_(low, high, generator=self.generator)

    def int16(self, count: int) -> Tensor:
        """Draws `count` integers, uniform over all 65,536 values. On a CPU, four come from each 64-bit draw."""
        if self.device.type == "cpu":
            return torch.from_numpy(self.host.bit_generator.random_raw(-(-count // 4)).view(np.int16)[:count])
        return torch.randint(-(2**15), 2**15, (count,), dtype=torch.int16, device=self.device, generator=self.generator)


class Streams:
    """All the streams of one run, with the global generators, which other people's code draws on."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed, self.device = seed, device
        self._streams: dict[str, Stream] = {}

    def __getitem__(self, name: str) -> Stream:
        if name not in self._streams:
            self._streams[name] = Stream(self.seed, name, self.device)
        return self._streams[name]

    def start(self, epoch: int) -> None:
        for stream in self._streams.values():
            stream.start(epoch)
        seed_globals(seed := derive_seed(self.seed, "global", epoch))
        for generator in self._global_generators():
            generator.manual_seed(seed)

    @contextmanager
    def rewound_after(self) -> Iterator[None]:
        """Restores the streams and the global generators after the block, so that its draws will come again."""
        streams = self._streams.values()
        generators = [*(stream.generator for stream in streams), *self._global_generators()]
        host_states: list[Any] = [stream.host.bit_generator.state for stream in streams]
        states = [generator.get_state() for generator in generators]
        with _globals_restored():
            yield
        for stream, host_state in zip(streams, host_states, strict=True):
            stream.host.bit_generator.state = host_state
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)

    def _global_generators(self) -> list[torch.Generator]:
        if self.device.type == "cuda":
            return [torch.default_generator, torch.cuda.default_generators[self.device.index]]
        if self.device.type == "mps":
            return [torch.default_generator, torch.mps._get_default_mps_generator()]
        return [torch.default_generator]

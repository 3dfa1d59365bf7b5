"""Refuses a model that is too large for this machine while it is being built."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from psutil import virtual_memory
from torch.overrides import TorchFunctionMode

from regbench.errors import BadInput

# In float32, training holds each weight, its gradient, its momentum and the copy that will be saved.
BYTES_PER_WEIGHT = 4 * 4
FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
ADVICE = "Make it narrower or shallower, or its inputs smaller."


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuses a model that outgrows memory, by counting each new tensor's values before it is allocated.

    It serves as a `with` block or as a decorator.
    """
    with _Budget(virtual_memory().total):
        yield


class _Budget(TorchFunctionMode):
    def __init__(self, memory: int) -> None:
        self.memory, self.values = memory, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in FACTORIES:
            return func(*args, **kwargs)
        size = args[0] if args and isinstance(args[0], Sequence) else kwargs.get("size", args)
        self.values += math.prod(map(int, size))
        if self.values * BYTES_PER_WEIGHT > self.memory:
            raise BadInput(
                f"This model is too large: it has at least {self.values:,} weights, and this machine's "
                f"{self.memory / 1e9:,.1f} GB can train {self.memory // BYTES_PER_WEIGHT:,}. {ADVICE}"
            )
        try:
            return func(*args, **kwargs)
        except RuntimeError as error:  # the process may be allowed less memory than the machine has
            if "allocate" not in str(error):
                raise
            raise BadInput(f"This model is too large: memory ran out at {self.values:,} weights. {ADVICE}") from error

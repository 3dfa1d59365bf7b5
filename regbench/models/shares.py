"""A process's share of a batch, where several processes train one run, and how shares are taken and gathered.

Each process differentiates the sum of all the processes' losses. The mean of their gradients is then the batch's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from regbench.errors import Unfinished


class ProcessLost(Unfinished):
    """Another process of the run has ended, or cannot be reached."""


@dataclass(frozen=True)
class Share:
    """This process's examples in a batch of `whole`."""

    rows: slice
    whole: int

    @property
    def size(self) -> int:
        return self.rows.stop - self.rows.start

    def take(self, whole: Tensor) -> Tensor:
        return _Take.apply(whole, self)

    def gather(self, own: Tensor) -> Tensor:
        """Joins every process's rows into the whole batch.

        The result has the same layout in memory as `own`, since dropout's masks are drawn in that order.
        """
        padded = torch.empty_permuted((self.whole, *own.shape[1:]), own.dim_order(), dtype=own.dtype, device=own.device)
        padded.zero_()[self.rows] = own
        return _Sum.apply(padded)


current_share: ContextVar[Share | None] = ContextVar("share", default=None)  # set during a shared forward pass


def sum_over_shares(values: Tensor) -> Tensor:
    """Sums the values over the processes, for a layer that takes batch statistics. A single process gets them back."""
    return _Sum.apply(values) if current_share.get() else values


def rows_before(rows: int) -> int:
    """Returns how many rows the earlier processes hold, given that this process holds `rows`.

    A layer needs this if it treats a row according to its place in the whole batch.
    """
    share = current_share.get()
    return rows // share.size * share.rows.start if share else 0


def add_up(values: Tensor) -> None:
    """Replaces the values with their sum over the processes."""
    with exchanging():
        dist.all_reduce(values)


@contextmanager
def exchanging() -> Iterator[None]:
    """Turns the errors of a torch.distributed call, which speak of sockets, into `ProcessLost`."""
    try:
        yield
    except RuntimeError as error:
        raise ProcessLost("Another process of the run has ended, or cannot be reached.") from error


class _Sum(torch.autograd.Function):
    """The sum over the processes. It is its own gradient, so it can be differentiated any number of times."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        add_up(total)
        return total if x.is_contiguous() else torch.empty_like(x).copy_(total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)


class _Take(torch.autograd.Function):
    """Takes a process's own rows. Every process gets the gradient of all the rows, which an attack needs."""

    @staticmethod
    def forward(ctx: Any, whole: Tensor, share: Share) -> Tensor:
        ctx.share = share
        return whole[share.rows].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.share.gather(gradient) / dist.get_world_size(), None

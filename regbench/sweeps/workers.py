"""Warm worker processes, for any picklable work and any number of batches of it.

    with Workers(lay_out(check_runs(configs).demand, len(configs))) as workers:
        scores = workers.map(score, configs)  # `score` is a module's function, and calls `prepare_here(config)`

Each worker is a process pool of its own, since one death breaks a pool and all the work that is waiting in it.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import torch

from regbench.config.compose import Config
from regbench.progress import show_with, silent
from regbench.sweeps.machine import Layout
from regbench.training.hardware import use_threads
from regbench.training.job import Job, prepare

Item = TypeVar("Item")
Value = TypeVar("Value")

SECONDS_BETWEEN_TICKS = 0.25
OMP_PAUSE_HARD = 2


class WorkerLost(RuntimeError):
    """What a piece of work gives when its process died under it."""


@dataclass(frozen=True)
class Seat:
    """A worker's share of the machine."""

    threads: int
    gpu: int | None
    progress: Any  # a number in shared memory


_seat: Seat | None = None  # set in a worker


def prepare_here(config: Config) -> Job:
    """`prepare`, with `device=auto` and `threads=auto` kept to this worker's share."""
    if _seat and _seat.gpu is not None and config["device"] in ("auto", "cuda"):
        config = config | {"device": f"cuda:{_seat.gpu}"}
    job = prepare(config)
    return within(job, _seat.threads) if _seat and config["threads"] == "auto" else job


def within(job: Job, most_threads: int) -> Job:
    threads = min(job.threads, most_threads)
    return replace(job, threads=threads, config=job.config | {"threads": threads})


def take_seat(threads: int) -> None:
    """For a process that something else has started as a worker."""
    global _seat
    _seat = Seat(threads, None, ctypes.c_double())


def tell_progress(share_done: float) -> None:
    """From within a piece of work, for `Workers.progress`."""
    if _seat:
        _seat.progress.value = share_done


class Workers:
    """They start when they are first given work, and inherit the data that has been loaded by then."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._all = [_Worker(layout, number) for number in range(layout.workers)]
        self._busy: dict[Future[Any], tuple[Any, _Worker]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._busy.clear()
        for worker in self._all:
            worker.stop()

    @property
    def running(self) -> int:
        return len(self._busy)

    @property
    def progress(self) -> float:
        """How much of the running work is done, in pieces."""
        return sum(worker.seat.progress.value for _, worker in self._busy.values())

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """The values in the items' order. It raises the first error."""
        values = {}
        for (index, _), value in self.each(_OfSecond(function), enumerate(items)):
            if isinstance(value, Exception):
                raise value
            values[index] = value
        return [values[index] for index in range(len(values))]

    def each(
        self, function: Callable[[Item], Value], items: Iterable[Item], tick: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Item, Value | Exception]]:
        """Yields each item, as it ends, with its value or its error. An item is drawn only when a worker is free."""
        waiting = iter(items)
        try:
            while True:
                while self.running < self.layout.workers and (item := next(waiting, waiting)) is not waiting:
                    self.submit(function, item)
                if not self.running:
                    return
                tick()
                yield from self.ended()
        finally:
            self.abandon()

    def submit(self, function: Callable[[Any], Any], item: object) -> None:
        """Needs a free worker."""
        taken = [worker for _, worker in self._busy.values()]
        worker = next(worker for worker in self._all if worker not in taken)
        self._busy[worker.submit(function, item)] = item, worker

    def ended(self) -> Iterator[tuple[Any, Any]]:
        """What ends within the next moment, as `each` yields it."""
        for future in wait(self._busy, SECONDS_BETWEEN_TICKS, FIRST_COMPLETED).done:
            item, worker = self._busy.pop(future)
            error = future.exception()
            yield item, worker.lost() if isinstance(error, BrokenProcessPool) else error or future.result()

    def abandon(self) -> None:
        """Stops the work that is running."""
        while self._busy:
            self._busy.popitem()[1][1].stop()


@dataclass(frozen=True)
class _OfSecond:
    function: Callable[[Any], Any]

    def __call__(self, pair: tuple[int, Any]) -> Any:
        return self.function(pair[1])


class _Worker:
    def __init__(self, layout: Layout, number: int) -> None:
        self.seat = Seat(layout.threads, number % layout.gpus if layout.gpus else None, multiprocessing.RawValue("d"))
        self.pool: ProcessPoolExecutor | None = None
        self.processes: list[Any] = []

    def submit(self, function: Callable[[Any], Any], item: object) -> Future[Any]:
        self.seat.progress.value = 0
        if self.pool:
            with suppress(BrokenProcessPool):  # it died while it was idle
                return self.pool.submit(function, item)
            self.stop()
        context = multiprocessing.get_context("fork" if _ready_to_fork() else "spawn")
        self.pool = ProcessPoolExecutor(1, context, _settle_in, (self.seat,))
        others = multiprocessing.active_children()
        try:
            return self.pool.submit(function, item)
        finally:
            self.processes = [process for process in multiprocessing.active_children() if process not in others]

    def stop(self) -> None:
        """At once: all that a run writes is safe from being killed."""
        for process in self.processes:
            process.kill()
        if self.pool:
            self.pool.shutdown(cancel_futures=True)
        self.pool = None

    def lost(self) -> WorkerLost:
        self.stop()
        code = next((process.exitcode for process in self.processes), None) or 0
        how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        return WorkerLost(f"Its worker {how}. If memory ran out, lower workers or batch_size.")


def _ready_to_fork() -> bool:
    """A fork shares torch and the data at no cost. CUDA and macOS do not survive one, nor OpenMP's idle threads."""
    if sys.platform != "linux" or torch.cuda.device_count():
        return False
    end_idle_threads = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
    return end_idle_threads is not None and end_idle_threads(OMP_PAUSE_HARD) == 0


def _settle_in(seat: Seat) -> None:
    global _seat
    _seat = seat
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too, and the parent stops us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collecting among the inherited objects would copy their pages
    show_with(silent)
    use_threads(seat.threads)
    if seat.gpu is not None:
        torch.cuda.set_device(seat.gpu)
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()


def _end_with(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os._exit(1)

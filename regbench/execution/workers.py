"""Warm worker processes on this machine.

Each worker is a process pool of its own, since one death breaks a pool and all the work that is waiting in it.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import ModuleType
from typing import Any

import torch

from regbench.execution.machine import Allocation, can_fork
from regbench.execution.pool import SECONDS_BETWEEN_TICKS, Pool, WorkerLost
from regbench.progress import Bar, Screen, show_on
from regbench.training.hardware import keep_to, use_threads


class Workers(Pool):
    """A pool of reusable worker processes.

    Each starts when it is first given work and, if it is forked, inherits the data that has been loaded by then.
    """

    def __init__(self, allocation: Allocation) -> None:
        self.size = allocation.workers
        self._all = [_Worker(allocation.threads, allocation.gpu_of(number)) for number in range(self.size)]
        self._busy: dict[Future[Any], tuple[Any, _Worker]] = {}

    def __exit__(self, *error: object) -> None:
        self._busy.clear()
        for worker in self._all:
            worker.stop()

    @property
    def running(self) -> int:
        return len(self._busy)

    @property
    def progress(self) -> float:
        return sum(worker.share_done.value for _, worker in self._busy.values())

    def submit(self, function: Callable[[Any], Any], item: object) -> None:
        taken = [worker for _, worker in self._busy.values()]
        worker = next(worker for worker in self._all if worker not in taken)
        self._busy[worker.submit(function, item)] = item, worker

    def ended(self) -> Iterator[tuple[Any, Any]]:
        for future in wait(self._busy, SECONDS_BETWEEN_TICKS, FIRST_COMPLETED).done:
            item, worker = self._busy.pop(future)
            error = future.exception()
            yield item, worker.lost() if isinstance(error, BrokenProcessPool) else error or future.result()

    def abandon(self) -> None:
        while self._busy:
            _, (_, worker) = self._busy.popitem()
            worker.stop()


class _Worker:
    def __init__(self, threads: int, gpu: int | None) -> None:
        self.threads, self.gpu, self.share_done = threads, gpu, multiprocessing.RawValue("d")
        self.executor: ProcessPoolExecutor | None = None
        self.processes: list[Any] = []

    def submit(self, function: Callable[[Any], Any], item: object) -> Future[Any]:
        self.share_done.value = 0
        if self.executor:
            with suppress(BrokenProcessPool):  # it died while it was idle
                return self.executor.submit(function, item)
            self.stop()
        forks = can_fork()
        context = multiprocessing.get_context("fork" if forks else "spawn")
        self.executor = ProcessPoolExecutor(1, context, _settle_in, (self.threads, self.gpu, self.share_done))
        others = multiprocessing.active_children()
        with _signals_put_off(), nullcontext() if forks else _main_hidden():
            future = self.executor.submit(function, item)
            self.processes = [process for process in multiprocessing.active_children() if process not in others]
        return future

    def stop(self) -> None:
        """Kills the worker at once. This is safe, since a run's files are written to survive a kill."""
        for process in self.processes:
            process.kill()
        if self.executor:
            self.executor.shutdown(cancel_futures=True)
        self.executor = None

    def lost(self) -> WorkerLost:
        self.stop()
        code = next((process.exitcode for process in self.processes), None) or 0
        how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        return WorkerLost(f"Its worker {how}. If memory ran out, lower workers or batch_size.")


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """Holds back SIGINT and SIGTERM until the block ends.

    Python would swallow a KeyboardInterrupt that is raised while it forks.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    stops = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(stop, lambda number, frame: received.append(number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Hides the `__main__` module, so that a spawned process does not run the user's script again.

    The process needs nothing from the script, since the user's objects reach it as files.
    """
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


class _ToParent(Screen, Bar):
    """A worker's screen, which shows nothing and tells the parent how much of the current piece is done."""

    def __init__(self, share_done: Any) -> None:
        self.share_done = share_done

    def bar(self, description: str, total: float | None) -> AbstractContextManager[Bar]:
        return nullcontext(self)

    def show(self, done: float, total: float, note: str = "") -> None:
        self.share_done.value = done / total


def _settle_in(threads: int, gpu: int | None, share_done: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the workers too, and the parent stops them
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collecting among the inherited objects would copy their pages
    show_on(_ToParent(share_done))
    keep_to(threads, gpu)
    use_threads(threads)
    if gpu is not None:
        torch.cuda.set_device(gpu)
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()


def _end_with(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os._exit(1)

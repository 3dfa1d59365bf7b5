"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
REGBENCH = [sys.executable, "-m", "regbench"]
# An expert tells glibc to keep freed memory, or every step would fault its feature maps in afresh.
KEPT_HEAP = ["env", f"MALLOC_TRIM_THRESHOLD_={2**30}", f"MALLOC_MMAP_THRESHOLD_={2**30}"]


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory of the largest process
    lines: list[str]  # of standard output


def timed(*commands: list[str]) -> Timing:
    """Starts all the commands at once, and waits for the last."""
    with ExitStack() as stack:
        out, err = (stack.enter_context(tempfile.TemporaryFile("a+")) for _ in range(2))
        started = time.perf_counter()
        processes = [subprocess.Popen(command, stdout=out, stderr=err) for command in commands]
        endings = [os.wait4(process.pid, 0) for process in processes]
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if any(status for _, status, _ in endings):
            sys.exit(f"{' '.join(commands[0])} failed:\n{err.read()}")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return Timing(seconds, max(usage.ru_maxrss for *_, usage in endings) / unit, out.read().splitlines())


def script(name: str, *arguments: object) -> list[str]:
    heap = KEPT_HEAP if name in ("expert", "with_optuna") else []
    return [*heap, sys.executable, str(HERE / f"{name}.py"), *map(str, arguments)]


def median(timings: list[Timing]) -> Timing:
    return sorted(timings)[(len(timings) - 1) // 2]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))

"""Times a run on an idle machine and on a busy one, from the command line and from Python."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from timing import REGBENCH, heading, median, row, timed

REPEATS = 2
SHORT_RUNS = {"cnn": ["epochs=4"], "mlp": ["model=mlp", "epochs=40"]}


@contextmanager
def other_programs(count: int) -> Iterator[None]:
    with ExitStack() as running:
        for _ in range(count):
            running.callback(running.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def main(work: str) -> None:
    """OpenMP's own default is 300,000 spins."""
    heading("run", "other programs", "the default", "from Python", "`threads=1`", "OpenMP's own spinning")
    for name, overrides in SHORT_RUNS.items():
        train = [*REGBENCH, "train", *overrides]
        from_python = [sys.executable, "-c", f"import regbench; regbench.train(*{overrides})"]
        commands = [train, from_python, [*train, "threads=1"], ["env", "GOMP_SPINCOUNT=300000", *train]]
        for count in 0, (os.cpu_count() or 2) // 2:
            with other_programs(count):
                rounds = [[timed(["env", "-C", work, *command]) for command in commands] for _ in range(REPEATS)]
            row(f"`{name}`", count, *(f"{median(list(own)).seconds:.1f} s" for own in zip(*rounds, strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(work)

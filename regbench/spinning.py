"""Sets how long OpenMP's idle threads spin before they sleep. That changes a run's time, and none of its bits.

Spinning saves a wake-up between two operations. But where another program wants the same core, a spinning thread holds
up the one that it waits for, and a run takes several times as long.
OpenMP reads the setting once, as torch is imported.
"""

import os
import sys

SPINS_WHEN_IDLE, SPINS_WHEN_BUSY = 10_000, 100
SECONDS_WATCHED = 0.04  # four of the kernel's ticks
MOST_AUTO_THREADS = 16


def limit_spinning() -> None:
    if sys.platform == "linux" and "torch" not in sys.modules and "GOMP_SPINCOUNT" not in os.environ:
        os.environ["GOMP_SPINCOUNT"] = str(SPINS_WHEN_BUSY if is_busy() else SPINS_WHEN_IDLE)


def is_busy() -> bool:
    """Whether other programs now leave fewer cores free than a run may use."""
    import psutil

    cores = os.sched_getaffinity(0)
    loads = psutil.cpu_percent(SECONDS_WATCHED, percpu=True)
    free = len(cores) - sum(load for core, load in enumerate(loads) if core in cores) / 100
    return free < min(len(cores), psutil.cpu_count(logical=False) or 1, MOST_AUTO_THREADS) - 0.5

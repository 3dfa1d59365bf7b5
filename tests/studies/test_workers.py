import math
import os
import signal

import psutil
import pytest
import torch

from regbench.execution import machine, workers
from regbench.execution.machine import Allocation, Demand, allocate
from regbench.execution.pool import WorkerLost
from regbench.execution.workers import Workers
from regbench.progress import working
from tests.runs.crashes import wait_for

GB = 2**30


def process_id(item):
    if item == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()


def half_done(item):
    with working("") as bar:
        bar.show(1, 2)


def test_workers_stay_warm_and_give_an_error_as_a_value():
    with Workers(Allocation(2, 1, 0)) as pool:
        assert dict(pool.each(math.sqrt, [9, 4, 1, 0])) == {9: 3, 4: 2, 1: 1, 0: 0}
        first = set(dict(pool.each(process_id, range(6))).values())
        assert set(dict(pool.each(process_id, range(6))).values()) == first and len(first - {os.getpid()}) == 2
        assert isinstance(dict(pool.each(math.sqrt, [1, -1]))[-1], ValueError)


def test_a_dead_worker_is_replaced_whether_busy_or_idle():
    with Workers(Allocation(1, 1, 0)) as pool:
        outcomes = dict(pool.each(process_id, ["before", "die", "after"]))
        assert isinstance(outcomes["die"], WorkerLost) and outcomes["before"] != outcomes["after"]
        os.kill(outcomes["after"], signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(outcomes["after"]))
        assert dict(pool.each(math.sqrt, [4])) == {4: 2}


def test_workers_that_start_afresh_as_on_a_gpu_or_macos(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: False)
    with Workers(Allocation(1, 1, 0)) as pool:
        assert list(pool.each(half_done, [0])) == [(0, None)]
        assert pool._all[0].share_done.value == 0.5


def test_workers_take_the_gpus_in_turn():
    assert [worker.gpu for worker in Workers(Allocation(5, 1, 2))._all] == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("asked", "runs", "gpus", "expected"),
    [
        ({}, 100, 0, (16, 1, 0)),
        ({}, 3, 0, (3, 5, 0)),
        ({"threads": 4}, 100, 0, (4, 4, 0)),
        ({"threads": 64}, 100, 0, (1, 16, 0)),
        ({"workers": 2}, 100, 0, (2, 8, 0)),
        ({"workers": 32}, None, 0, (32, 1, 0)),
        ({"memory": 12 * GB}, 100, 0, (2, 4, 0)),  # four fit in all the memory, and two in what is free
        ({"memory": 99 * GB}, 100, 0, (1, 16, 0)),
        ({}, 100, 4, (4, 4, 4)),
        ({"data": 11 * GB}, 100, 0, (16, 1, 0)),  # forks share the data
        ({"data": 11 * GB}, 100, 4, (2, 4, 4)),
        ({"devices": {"cpu"}}, 100, 4, (16, 1, 0)),
        ({"devices": {"cuda:1"}}, 100, 4, (1, 16, 0)),
    ],
)
def test_layout(asked, runs, gpus, expected, monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 16)
    monkeypatch.setattr(machine, "usable_memory", lambda: (64 * GB, 32 * GB))
    monkeypatch.setattr(machine, "usable_gpus", lambda: gpus)
    monkeypatch.setattr(machine, "can_fork", lambda: not gpus)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    demand = Demand(**{"workers": None, "threads": None, "devices": {"auto"}, "memory": GB} | asked)
    assert allocate(demand, runs) == Allocation(*expected)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": GB}),
        (
            "2:cpu,cpuacct:/job\n1:memory:/unseen",
            {
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100,
                "cpu/job/cpu.cfs_quota_us": 300,
                "cpu/job/cpu.cfs_period_us": 100,
                "memory/memory.limit_in_bytes": GB,
            },
        ),
    ],
)
def test_a_containers_limits_count(tmp_path, groups, files, monkeypatch):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    assert machine.usable_cores() == 3
    limit, free = machine.usable_memory()
    assert free < limit == GB

import os
import sys

import psutil
import pytest

from regbench import spinning


@pytest.mark.skipif(sys.platform != "linux", reason="Only GNU's OpenMP reads the setting.")
@pytest.mark.parametrize(
    ("loads", "given", "spins"),
    [([0, 25, 100], None, "10000"), ([100, 0, 0], None, "100"), ([100, 100, 0], "5", "5")],
)
def test_threads_spin_less_where_the_runs_own_cores_are_taken(monkeypatch, loads, given, spins):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(os, "environ", {"GOMP_SPINCOUNT": given} if given else {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1})
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 3)
    monkeypatch.setattr(psutil, "cpu_percent", lambda seconds, percpu: loads)
    spinning.limit_spinning()
    assert os.environ["GOMP_SPINCOUNT"] == spins

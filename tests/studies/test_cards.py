"""Which GPU each piece of work gets, on a machine that is said to have several."""

import os
from unittest.mock import Mock

import pytest
import torch

from regbench.execution.machine import Allocation

cluster = pytest.importorskip("regbench.execution.cluster")


def cards_seen(item):
    return os.environ["CUDA_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    ("visible", "allotted", "expected"),
    [(None, 3, ["0", "1", "2", "0"]), ("GPU-b,5", 2, ["GPU-b", "5", "GPU-b", "5"]), (None, 0, ["0,1,2"] * 4)],
)
def test_each_local_job_gets_its_own_card(tmp_path, monkeypatch, visible, allotted, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(cluster, "keep_to", Mock())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    pool = cluster.LocalJobs({"kind": "local"}, Allocation(4, 1, allotted), tmp_path)
    for item in range(4):
        pool.submit(cards_seen, item)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # as submitit starts a job
    assert [cluster.Perform()(work) for work in pool.waiting] == expected

"""Commands in real processes that die at a chosen moment, and ways to compare what they leave."""

import json
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from regbench.cli.main import main
from regbench.regularizers import Regularizer
from regbench.runs import checkpoint
from regbench.training import loop

PATIENCE = 120  # seconds


def save_every_epoch(patch):
    patch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    patch.setattr(checkpoint, "MOST_TIME_SAVING", np.inf)


def started(arguments, before=lambda patch: None):
    """A forked process, in a group of its own as at a terminal, which spares importing torch again."""

    def command():
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        save_every_epoch(patch := pytest.MonkeyPatch())
        before(patch)
        os._exit(main([str(argument) for argument in arguments]))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


def status_of(process):
    process.join(PATIENCE)
    return process.exitcode


def killed_at(moment, arguments):
    """The moments are the start of each epoch, and the middle of each file that is written. Returns the status."""
    moments = count(1)

    def arm(patch):
        train_epoch, replace = loop.train_epoch, Path.replace

        def epoch(*given):
            if next(moments) == moment:
                os.killpg(0, signal.SIGKILL)
            return train_epoch(*given)

        def half_written(partial, target):
            if next(moments) == moment:
                os.truncate(partial, partial.stat().st_size // 2)
                os.killpg(0, signal.SIGKILL)
            return replace(partial, target)

        patch.setattr(loop, "train_epoch", epoch)
        patch.setattr(Path, "replace", half_written)

    return status_of(started(arguments, arm))


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def curves_in_tensorboard(folder):
    events = EventAccumulator(str(folder), {"tensors": 0}, {"scalars": 0})
    events.Reload()
    return {
        tag: [(event.step, float(make_ndarray(event.tensor_proto))) for event in events.Tensors(tag)]
        for tag in events.PluginTagToContent("scalars")
    }


def assert_same_run(ours, theirs):
    for name in "model.pt", "curves.json":
        assert (ours / name).read_bytes() == (theirs / name).read_bytes(), name
    for key in "status", "metrics", "selected_epoch", "epochs_run":
        assert result_of(ours)[key] == result_of(theirs)[key]
    assert result_of(ours)["environment"] | {"git_commit": 0} == result_of(theirs)["environment"] | {"git_commit": 0}
    assert curves_in_tensorboard(ours) == curves_in_tensorboard(theirs) != {}
    assert not [*ours.rglob("*.partial"), *ours.glob("checkpoint.pt")]


@dataclass
class Trouble(Regularizer):
    """A user's own class that goes wrong in its second epoch, for as long as the file `switch` exists."""

    kind: str
    switch: str

    def review(self, epoch, dev):
        if epoch == 2 and Path(self.switch).exists():
            if self.kind == "raise":
                raise RuntimeError("as asked")
            if self.kind == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.kind == "preempt":
                Path(self.switch).unlink()
                os.kill(os.getpid(), signal.SIGUSR2)
            if self.kind == "hang":
                Path(f"{self.switch}.{os.getpid()}").touch()
                wait_for(lambda: not Path(self.switch).exists())
        return super().review(epoch, dev)


def with_trouble(folder):
    """The overrides that add `Trouble` to a stack, and its switch, which is on."""
    (folder / "conf" / "reg").mkdir(parents=True)
    switch = folder / "switch"
    switch.touch()
    text = f"# @package reg.trouble\n_target_: tests.runs.crashes.Trouble\nkind: none\nswitch: {switch}\n"
    (folder / "conf" / "reg" / "trouble.yaml").write_text(text)
    return [f"--config-dir={folder / 'conf'}", "+reg=trouble"], switch


def hanging(switch):
    return [int(file.suffix[1:]) for file in switch.parent.glob("switch.*")]

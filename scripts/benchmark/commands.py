"""Times the commands other than `train` beside a plain script for the same job, as whole processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from run import fastest_flags
from timing import REGBENCH, Timing, heading, row, script, timed

CORES = os.cpu_count() or 1


def interrupted_run(folder: Path) -> int:
    """Kills a default run once it has a checkpoint, and returns the epochs that the checkpoint holds."""
    command = [*REGBENCH, "train", f"hydra.run.dir={folder}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (folder / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    read = f"import torch; print(len(torch.load({str(folder / 'checkpoint.pt')!r})['state']['history']))"
    return int(timed([sys.executable, "-c", read]).lines[0])


def comparisons(work: Path) -> Iterator[tuple[str, Timing, float]]:
    """Each job's name, regbench's timing and the peer's seconds."""

    def ours(*arguments: object) -> Timing:
        return timed([*REGBENCH, *map(str, arguments)])

    def task(name: str, *arguments: object) -> float:
        return timed(script("plain_tasks", name, work, *arguments)).seconds

    def plain(runs: list[dict], processes: int = 1) -> float:
        return timed(*(script("plain", json.dumps(runs[first::processes])) for first in range(processes))).seconds

    timed(script("inputs", work, "fashion_small", ""))
    cnn = {"data": str(work / "fashion_small.peer.npz")}
    cnn |= fastest_flags("plain", cnn)
    done = interrupted_run(work / "run")
    yield f"`resume`, {20 - done} epochs left", ours("resume", work / "run"), plain([cnn | {"epochs": 20 - done}])

    task("save")
    load = f"import regbench, torch; print(regbench.load({str(work / 'run')!r})(torch.zeros(1, 1, 28, 28)))"
    yield "`regbench.load` and one image", timed([sys.executable, "-c", load]), task("load")
    yield "`eval --attack pgd`", ours("eval", work / "run", "--attack", "pgd"), task("evaluate")

    (work / "pictures/all").mkdir(parents=True)
    for number, image in enumerate(np.tile(np.load(cnn["data"])["x_train"], (5, 1, 1))):
        Image.fromarray(image).save(work / f"pictures/all/{number}.png")
    yield "`predict`, 20,000 images", ours("predict", work / "run", work / "pictures"), task("predict")

    sweep = ["model=mlp", "epochs=2", "+reg=dropout", "reg.dropout.p=range(0,0.6,0.03)", "seed=range(5)"]
    ours("train", "-m", *sweep, f"hydra.sweep.dir={work}/sweep")
    yield "`report`, 100 runs", ours("report", work / "sweep"), task("report")

    search = ours("search", "epochs=5", "search.rounds=4", "search.control=false", f"hydra.run.dir={work}/search")
    yield "`search`, 4 rounds", search, plain([cnn | {"epochs": 5}]) + task("search", cnn["bf16"])

    tune = ours("tune", "model=mlp", "+reg=dropout+weight_decay", "--trials", 8, f"hydra.run.dir={work}/tune")
    trials = [json.loads(line) for line in (work / "tune/trials.jsonl").read_text().splitlines()]
    finals = [file for file in (work / "tune").rglob("result.json") if file.parent.name != "best"]
    mlp = {"data": cnn["data"], "model": "mlp", "dropout": 0.2, "threads": 1, "bf16": cnn["bf16"]}
    runs = [mlp | {"dev_only": True} for trial in trials if trial["status"] == "finished"] + [mlp] * len(finals)
    yield f"`tune`, {len(runs)} runs in all", tune, plain(runs, CORES)


if __name__ == "__main__":
    heading("job", "regbench", "plain script", "ratio")
    with tempfile.TemporaryDirectory() as work:
        for name, timing, seconds in comparisons(Path(work)):
            row(name, f"{timing.seconds:.1f} s", f"{seconds:.1f} s", f"**{seconds / timing.seconds:.1f}x**")

"""Kills every command that trains at random moments, resumes it, and compares the bits with an undisturbed one's.

usage: python scripts/check_kills.py KILLS

Each command is forked from this process, so that the moments fall in its work and not in the import of torch.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import torch

from regbench.cli.main import main
from regbench.runs import checkpoint
from regbench.runs.folder import SAVED_CONFIG

SMALL = "dataset.train_size=256 dataset.dev_size=100 dataset.test_size=100 threads=1"
MLP = f"{SMALL} model=mlp model.widths=[32] workers=2"
COMMANDS = [
    f"train {SMALL} model.widths=[8,8] epochs=12 +reg=mixup+dropout+ema+crop hydra.run.dir=",
    f"train -m {MLP} +reg=none,dropout,sam seed=0,1 hydra.sweep.dir=",
    f"train +experiment=distillation {SMALL} workers=2 epochs=5 seed=0,1 hydra.sweep.dir=",
    f"compare {MLP} epochs=8 +reg=dropout --trials 5 --seeds 2 hydra.sweep.dir=",
    f"ablate {MLP} epochs=4 +reg=dropout+mixup --trials 3 --seeds 2 hydra.sweep.dir=",
    f"tune {MLP} epochs=4 +reg=dropout+weight_decay --trials 8 hydra.run.dir=",
    f"search {MLP} epochs=4 search.rounds=4 search.proposals=8 search.images=64 hydra.run.dir=",
]


def quietly(arguments: list[str]) -> None:
    os.setsid()  # so that its workers can be killed with it
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    sys.exit(main(arguments))


def status_of(command: str, seconds: float | None = None) -> int | None:
    """None if it was killed, after that many seconds."""
    process = get_context("fork").Process(target=quietly, args=[command.split()])
    process.start()
    process.join(seconds)
    if (status := process.exitcode) is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    return status


def bits_in(folder: Path) -> dict[Path, object]:
    found: dict[Path, object] = {file: file.read_bytes() for file in folder.rglob("policy.json")}
    found |= {file: json.loads(file.read_bytes())["metrics"] for file in folder.rglob("result.json")}
    found |= {file: file.read_bytes() for file in folder.rglob("curves.json")}
    for file in folder.rglob("model.pt"):
        found[file] = [weight.numpy().tobytes() for weight in torch.load(file)["weights"].values()]
    return {file.relative_to(folder): content for file, content in found.items()}


def undisturbed(command: str, folder: Path) -> tuple[float, dict[Path, object]]:
    started = time.monotonic()
    assert status_of(f"{command}{folder}") == 0, command
    return time.monotonic() - started, bits_in(folder)


def check(kills: int, work: Path) -> None:
    expected = {command: undisturbed(command, work / f"whole{number}") for number, command in enumerate(COMMANDS)}
    same = 0
    for number, command in enumerate(islice(cycle(COMMANDS), kills), 1):
        seconds, bits = expected[command]
        while status_of(f"{command}{(folder := tempfile.mkdtemp(dir=work))}", random.uniform(0, seconds)) is not None:
            pass  # It had ended already, so this was no kill.
        time.sleep(0.1)  # for the workers to die
        has_begun = any(Path(folder).glob("*.json")) or Path(folder, SAVED_CONFIG).exists()
        status = status_of(f"resume {folder}" if has_begun else f"{command}{folder}")
        same += (is_same := status == 0 and bits_in(Path(folder)) == bits)
        print(f"{same} of {number} so far{'' if is_same else f', but not {command}{folder}'}", flush=True)


if __name__ == "__main__":
    checkpoint.SECONDS_BETWEEN_SAVES = 0.1  # These runs are too short to save one otherwise.
    with tempfile.TemporaryDirectory() as work:
        check(int(sys.argv[1]), Path(work))

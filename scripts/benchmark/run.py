"""Times regbench beside plain PyTorch and, if it is installed, Lightning: whole processes, on the same work."""

import argparse
import json
import os
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from jobs import DATA, HEADLINE, WIDE, Job
from timing import REGBENCH, Timing, heading, median, row, script, timed

Flags = dict[str, Any]


def likely_flags(job: Job, runs: list[Flags], processes: int) -> list[Flags]:
    """The mixes of bfloat16, channels_last and a loader worker, fastest first by the second epoch of a short trial."""
    first = runs[0]
    is_dense = first.get("model") in ("linear", "mlp")
    mixes = [
        {"bf16": bf16, "channels_last": channels_last, "loader_workers": workers}
        for bf16, channels_last, workers in product(
            (False, True), (False,) if is_dense else (False, True), (0,) if processes > 1 else (0, 1)
        )
    ]
    examples = 4096 if job.headline or is_dense else 256 if job.data == "fashion_small" else 32
    trials = [first | mix | {"epochs": 2, "limit": examples} for mix in mixes]
    # One trial warms the allocator for the next, so a headline workload's each get a process.
    commands = [[trial] for trial in trials] if job.headline else [trials]
    lines = [line for command in commands for line in timed(script("plain", json.dumps(command))).lines]
    return [mixes[at] for at in sorted(range(len(mixes)), key=lambda at: float(lines[at].split()[1]))]


def time_ours(overrides: list[str], work: str) -> tuple[Timing, float]:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        timing = timed([*REGBENCH, "train", *overrides, f"hydra.run.dir={folder}"])
        results = [json.loads(file.read_text()) for file in Path(folder).rglob("result.json")]
    return timing, mean(result["metrics"]["test"]["accuracy"] for result in results)


def time_peer(peer: str, runs: list[Flags], processes: int) -> tuple[Timing, float]:
    timing = timed(*(script(peer, json.dumps(runs[index::processes])) for index in range(processes)))
    return timing, mean(float(line.split()[0]) for line in timing.lines)


def compare(name: str, job: Job, options: argparse.Namespace, work: str) -> None:
    root = [f"dataset.root={options.root}"] if options.root else []
    data = [*DATA[job.data].format(work=work).split(), *root]
    peer_data = Path(work, f"{job.data}.peer.npz")
    if not peer_data.exists():
        cifar = f"dataset=npz dataset.path={options.cifar}" if options.cifar else " ".join(["dataset=cifar10", *root])
        subprocess.run(script("inputs", work, job.data, cifar, *data), check=True)
    if "teacher" in job.ours:
        timed([*REGBENCH, "train", *data, "epochs=1", f"hydra.run.dir={work}/teacher"])

    processes = min(len(job.theirs), os.cpu_count() or 1)  # a sweep gets one single-threaded process a core
    runs = [run | {"data": str(peer_data), "threads": int(processes > 1)} for run in job.theirs]
    # Short trials are noisy, so the plain script does the whole job with each of the two likeliest mixes.
    likely = likely_flags(job, runs, processes)[:2]
    tried = [time_peer("plain", [run | mix for run in runs], processes) for mix in likely]
    flags = likely[tried.index(min(tried))]
    peers = ["plain", *(["with_lightning"] if job.headline and find_spec("lightning") else [])]
    results: dict[str, list[tuple[Timing, float]]] = {"regbench": [], "plain": [min(tried)], "with_lightning": []}
    for seed in range(options.repeats):  # in turns, so that a slow spell of the machine falls on all alike
        results["regbench"].append(time_ours([*data, *job.ours.format(work=work).split(), f"seed={seed}"], work))
        for peer in (peer for peer in peers if len(results[peer]) == seed):
            results[peer].append(time_peer(peer, [run | flags | {"seed": seed} for run in runs], processes))
    results = {tool: repeats for tool, repeats in results.items() if repeats}

    timings = {tool: median([timing for timing, _ in repeats]) for tool, repeats in results.items()}
    accuracies = {tool: mean(accuracy for _, accuracy in repeats) for tool, repeats in results.items()}
    cells = {
        tool: f"{timing.seconds:.1f} s, {accuracies[tool]:.1%}, {timing.megabytes:,.0f} MB"
        for tool, timing in timings.items()
    }
    ratio = min(timings[peer].seconds for peer in peers) / timings["regbench"].seconds
    chosen = ", ".join(flag for flag, value in flags.items() if value) or "none"
    row(name, cells["regbench"], cells["plain"], cells.get("with_lightning", ""), chosen, f"**{ratio:.1f}x**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="workloads whose names start so; the default is the four headline ones"
    )
    parser.add_argument("--wide", action="store_true", help="each model with each norm, other sizes, costly methods")
    parser.add_argument("--repeats", type=int, default=1, help="seeds: the median time and the mean accuracy are shown")
    parser.add_argument("--root", help="dataset.root, for Fashion-MNIST and CIFAR-10")
    parser.add_argument("--cifar", metavar="NPZ", help="CIFAR-10 as arrays, in place of the named set")
    options = parser.parse_args()
    heading("workload", "regbench", "plain PyTorch", "Lightning", "the peers' flags", "ratio")
    with tempfile.TemporaryDirectory() as work:
        for name, job in (WIDE if options.wide else HEADLINE).items():
            if name.startswith(tuple(options.names or [""])):
                compare(name, job, options, work)


if __name__ == "__main__":
    main()

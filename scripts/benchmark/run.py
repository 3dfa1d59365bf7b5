"""Times regbench beside its peers: whole processes, on the same work. JAX takes part if it is installed."""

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

PEERS = {"plain": "a `DataLoader` script", "expert": "expert PyTorch", "with_jax": "JAX"}


def peers_for(job: Job, is_headline: bool) -> list[str]:
    """The `DataLoader` script is slower than the expert's, so beside that it is only shown in the headline."""
    first = job.theirs[0]
    if job.needs_loader:
        return ["plain"]
    has_jax = first.get("model") == "mlp" and first.get("norm", "batch") == "batch" and find_spec("jax")
    return [*(["plain"] if is_headline else []), "expert", *(["with_jax"] if has_jax else [])]


def fastest_flags(peer: str, run: Flags) -> Flags:
    """With or without bfloat16 and a loader worker, by the second epoch of a short trial."""
    workers = (0, 1) if peer == "plain" and not run.get("threads") else (0,)
    mixes = [{"bf16": bf16, "loader_workers": count} for bf16, count in product((False, True), workers)]
    examples = {"linear": 4096, "mlp": 4096, "cnn": 1024}.get(run.get("model", "cnn"), 64)
    short = run | {"epochs": 2, "limit": 256 if run.get("extra") else examples}
    return min(mixes, key=lambda mix: float(timed(script(peer, json.dumps([short | mix]))).lines[0].split()[1]))


def time_ours(overrides: list[str], work: str) -> tuple[Timing, float]:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        timing = timed([*REGBENCH, "train", *overrides, f"hydra.run.dir={folder}"])
        results = [json.loads(file.read_text()) for file in Path(folder).rglob("result.json")]
    return timing, mean(result["metrics"]["test"]["accuracy"] for result in results)


def time_peer(peer: str, runs: list[Flags]) -> tuple[Timing, float]:
    """The plain script is started once for each core of a sweep. The others share out its runs themselves."""
    processes = min(len(runs), os.cpu_count() or 1) if peer == "plain" else 1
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

    runs = [run | {"data": str(peer_data), "threads": int(len(job.theirs) > 1)} for run in job.theirs]
    flags = {peer: fastest_flags(peer, runs[0]) for peer in peers_for(job, not options.wide)}
    results: dict[str, list[tuple[Timing, float]]] = {tool: [] for tool in ("regbench", *flags)}
    for seed in range(options.repeats):  # in turns, so that a slow spell of the machine falls on all alike
        results["regbench"].append(time_ours([*data, *job.ours.format(work=work).split(), f"seed={seed}"], work))
        for peer in flags:
            if peer != "plain" or len(flags) == 1 or not seed:  # It is far from the fastest, so once will do.
                results[peer].append(time_peer(peer, [run | flags[peer] | {"seed": seed} for run in runs]))

    seconds = {tool: median([timing for timing, _ in repeats]).seconds for tool, repeats in results.items()}
    cells = {tool: f"{seconds[tool]:.1f} s, {mean(a for _, a in repeats):.1%}" for tool, repeats in results.items()}
    ratio = min(seconds[peer] for peer in flags) / seconds["regbench"]
    row(name, *(cells.get(tool, "") for tool in ("regbench", *PEERS)), f"**{ratio:.1f}x**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads whose names start so; the default is all")
    parser.add_argument("--wide", action="store_true", help="other models, norms and sizes, and costly methods")
    parser.add_argument("--repeats", type=int, default=1, help="seeds: the median time and the mean accuracy are shown")
    parser.add_argument("--root", help="dataset.root, for Fashion-MNIST and CIFAR-10")
    parser.add_argument("--cifar", metavar="NPZ", help="CIFAR-10 as arrays, in place of the named set")
    options = parser.parse_args()
    heading("workload", "regbench", *PEERS.values(), "ratio to the fastest")
    with tempfile.TemporaryDirectory() as work:
        for name, job in (WIDE if options.wide else HEADLINE).items():
            if name.startswith(tuple(options.names or [""])):
                compare(name, job, options, work)


if __name__ == "__main__":
    main()

"""Times `regbench compare` beside Optuna with the expert's script."""

import json
import tempfile
from statistics import fmean

from run import fastest_flags
from timing import REGBENCH, heading, row, script, timed


def main(work: str) -> None:
    """Both sides get 18 trials and 5 seeds for each of four rows, on Fashion-MNIST with 30% of its labels wrong."""
    data = ["model=mlp", "dataset.label_noise=0.3"]
    timed(script("inputs", work, "noisy", "", *data))
    rows = ["+reg=dropout,mixup,weight_decay", "--trials=18", "--format=json", f"hydra.sweep.dir={work}/compare"]
    ours = timed([*REGBENCH, "compare", *data, *rows])
    accuracy = fmean(group["test"]["accuracy"]["mean"] for group in json.loads("".join(ours.lines))["groups"])
    run = {"data": f"{work}/noisy.peer.npz", "model": "mlp"}
    theirs = timed(script("with_optuna", json.dumps([run | fastest_flags("expert", run)])))
    heading("`regbench compare`", "Optuna with the expert's script", "ratio")
    row(
        f"{ours.seconds:.0f} s, {accuracy:.1%}",
        f"{theirs.seconds:.0f} s, {fmean(float(line.split()[1]) for line in theirs.lines):.1%}",
        f"**{theirs.seconds / ours.seconds:.1f}x**",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(work)

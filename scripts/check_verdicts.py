"""How often does `regbench compare` give a placebo a verdict, and how often does it find a true gain?

usage: python scripts/check_verdicts.py placebo|l1 COMMANDS

Each command has data of its own. The placebo has two knobs, which only choose other initial weights.
"""

import sys
import tempfile
from dataclasses import dataclass

import torch

import regbench

SPARSE = ["dataset=synthetic", "dataset.dev_size=150", "batch_size=150"]


@dataclass
class Placebo(regbench.Regularizer):
    first: float
    second: float

    def setup(self, model, optimizer, plan, rng):
        torch.manual_seed(hash((plan.seed, self.first, self.second)))
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()


CASES = {
    "placebo": {"model": {"choice": "mlp", "widths": [16]}, "reg": [Placebo(1.0, 1.0), Placebo(0.013, 77.0)]},
    "l1": {"model": "linear", "reg": ["l1"]},
}


def main(case: str, commands: str) -> None:
    with_verdict = 0
    for number in range(int(commands)):
        with tempfile.TemporaryDirectory() as folder:
            study = regbench.compare(*SPARSE, f"dataset.seed={number}", **CASES[case], folder=folder, quiet=True)
        verdicts = list(study.groups["vs_baseline.verdict"].dropna())
        with_verdict += "helps" in verdicts or (case == "placebo" and "hurts" in verdicts)
        print(f"{with_verdict} of {number + 1} so far: {verdicts}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Shows that `regbench search` works, on a task built so that some operations destroy the label and others help.

python scripts/search_demo.py [SEEDS] [OVERRIDES]

Each image is a bar somewhere on black. Its class is its tilt (left or right) and its shade (dim or bright). Shifts
keep both, and make up for a small train split. Most changes of angle or of grey level lose one of the two.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from regbench.api import commands
from regbench.augment.policy import Policy, read_policy, write_policy
from regbench.config.compose import Composer
from regbench.config.request import expand
from regbench.randomness import Stream
from regbench.studies.policy.controller import RandomSearch, decode
from regbench.studies.policy.run import FILES
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State

SIDE = 20
SIZES = {"train": 160, "dev": 500, "test": 1000}
RUN = ["dataset=npz", "model=mlp", "model.widths=[128,128]", "batch_size=40", "epochs=50", "precision=fp32"]
# Each operation counts from the magnitude at which it moves a bar, or carries a typical one into another class.
HELPFUL = {"TranslateX": 1, "TranslateY": 1, "ShearX": 1}  # a nearly level bar that is sheared sideways only moves
DESTRUCTIVE = {"Rotate": 3, "ShearY": 5, "Brightness": 2, "Contrast": 2, "Solarize": 3}
DESTRUCTIVE |= dict.fromkeys(["AutoContrast", "Equalize", "Invert"], 0)


def bars(count: int, host: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = host.integers(4, size=count)
    tilt = np.radians(np.where(labels % 2, 10, -10) + host.normal(0, 3, count))[:, None, None]
    shade = (np.where(labels // 2, 190, 130) + host.normal(0, 10, count))[:, None, None]
    y, x = np.mgrid[:SIDE, :SIDE][:, None] - host.uniform(4, SIDE - 5, (2, count, 1, 1))
    along, across = x * np.cos(tilt) + y * np.sin(tilt), y * np.cos(tilt) - x * np.sin(tilt)
    images = shade * np.clip(1.8 - abs(across), 0, 1) * np.clip(5 - abs(along), 0, 1)
    return images.clip(0, 255).astype(np.uint8), labels


def write_task(path: Path) -> None:
    host, arrays = np.random.default_rng(0), {}
    for split, count in SIZES.items():
        arrays[f"x_{split}"], arrays[f"y_{split}"] = bars(count, host)
    np.savez(path, **arrays)


def use(policy: Policy, operations: dict[str, int]) -> float:
    """How many of these operations an image gets on average."""
    steps = [step for steps in policy.sub_policies for step in steps if step.operation in operations]
    counted = [step.probability for step in steps if (step.magnitude or 0) >= operations[step.operation]]
    return sum(counted) / len(policy.sub_policies)


def compare(folder: Path, seed: int, overrides: list[str]) -> dict[str, tuple[float, float, float]]:
    """For each way to get a policy: test accuracy, and its use of helpful and of destructive operations."""
    write_task(folder / "bars.npz")
    run = [*RUN, f"dataset.path={folder / 'bars.npz'}", f"seed={seed}"]
    found = commands.search([*run, *overrides, f"hydra.run.dir={folder / str(seed)}"], Composer(config_name="search"))
    folder, settings = found, json.loads((found / "search.json").read_text())["config"]["search"]
    policies = {file: read_policy("policy", str(folder / file)) for file in FILES.values() if (folder / file).exists()}
    drawn = decode(RandomSearch(settings["sub_policies"], Stream(seed, "demo")).propose(1))[0]
    policies["random_policy.json"] = Policy(drawn)
    write_policy(folder / "random_policy.json", Policy(drawn))
    return {"none": (accuracy(run), 0, 0)} | {
        Path(file).stem: (
            accuracy([*run, "+reg=autoaugment", f"reg.autoaugment.policy={folder / file}"]),
            use(policy, HELPFUL),
            use(policy, DESTRUCTIVE),
        )
        for file, policy in policies.items()
    }


def accuracy(overrides: list[str]) -> float:
    return list(train(State(prepare(expand(overrides).runs[0].config))))[-1]["accuracy/test"]


def main(seeds: str = "5", *overrides: str) -> None:
    with TemporaryDirectory() as folder:
        results = [compare(Path(folder), seed, list(overrides)) for seed in range(int(seeds))]
    print(f"{'':<15}{'accuracy':>9}{'lowest':>8}{'highest':>8}{'helpful':>9}{'destructive':>13}")
    for name in results[0]:
        scores, helpful, destructive = np.array([result[name] for result in results]).T
        spread = f"{scores.mean():>9.1%}{scores.min():>8.1%}{scores.max():>8.1%}"
        print(f"{name:<15}{spread}{helpful.mean():>9.2f}{destructive.mean():>13.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Scores regbench's defaults beside scikit-learn's linear model and MLP, on the same five splits of a table.

python scripts/compare_tables.py FILE TARGET [OVERRIDES]      (needs scikit-learn)
"""

import sys
import warnings

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from regbench.config.request import expand
from regbench.data.dataset import Dataset
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State


def theirs(data: Dataset, seed: int) -> list[float]:
    """They get the very inputs and targets that regbench's model gets."""
    schema = data.schema

    def arrays(name: str) -> tuple[np.ndarray, np.ndarray]:
        x, y = data.splits[name].stored().numpy(), data.splits[name].targets.numpy()
        return (x - schema.mean) / schema.std, y if schema.classes else ((y - schema.target_mean) / schema.target_std)[
            :, 0
        ]

    linear, mlp = (LogisticRegression, MLPClassifier) if schema.classes else (LinearRegression, MLPRegressor)
    with warnings.catch_warnings(action="ignore"):  # that the MLP stops at its default limit of epochs
        return [model.fit(*arrays("train")).score(*arrays("test")) for model in (linear(), mlp(random_state=seed))]


def main(path: str, target: str, *overrides: str) -> None:
    scores = []
    for seed in range(5):
        keys = ["dataset=csv", f"dataset.path='{path}'", f"dataset.target='{target}'", f"dataset.split_seed={seed}"]
        job = prepare(expand([*keys, *overrides]).runs[0].config)
        metric = "accuracy" if job.data.schema.classes else "r2"
        scores.append([list(train(State(job)))[-1][f"{metric}/test"], *theirs(job.data, seed)])
    means = zip(("regbench", "linear", "MLP"), np.mean(scores, axis=0), strict=True)
    print(f"test {metric}:", ", ".join(f"{name} {mean:.3f}" for name, mean in means))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Scores and times regbench's commands beside other models, on the same splits of every table in a folder.

The folder's index.json lists each table's `file`, `target` and `task`. Without one, the target of every .csv is its
last column. A figure is a model's test error (log loss or RMSE) over that of gradient boosting that stops early on dev.
"""

import argparse
import json
import os
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import regbench
from regbench.config.overrides import format_override
from regbench.config.request import expand
from regbench.studies.peers import BOOSTING, LINEAR, Peer, arrays, figures_of, peer_figures
from regbench.training.prepare import prepare

REGULARIZED = "+reg=dropout+weight_decay+early_stopping"
NEEDS = {"catboost": "catboost", "realmlp": "pytabkit"}  # They are left out where these are not installed.


def scikit_learn(name, keys):
    return peer_figures(Peer(name, expand(keys).runs[0].config))[1]["test"]


def catboost(keys):
    from catboost import CatBoostClassifier, CatBoostRegressor

    plan = prepare(expand(keys).runs[0].config)
    kind = CatBoostClassifier if plan.data.schema.classes else CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False, thread_count=int(os.environ.get("OMP_NUM_THREADS", -1)))
    model.fit(*arrays(plan, plan.data.train), eval_set=arrays(plan, plan.data.dev), early_stopping_rounds=100)
    return figures_of(model, plan)["test"]


def realmlp(keys):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    plan = prepare(expand(keys).runs[0].config)
    is_classes = plan.data.schema.classes
    model = RealMLP_TD_Classifier(val_metric_name="cross_entropy") if is_classes else RealMLP_TD_Regressor()
    model.fit(*arrays(plan, plan.data.train), *arrays(plan, plan.data.dev))
    return figures_of(model, plan)["test"]


def train(override, keys):
    with TemporaryDirectory() as folder:
        return regbench.train(*keys, override, folder=folder).metrics["test"]


def tune(keys):
    with TemporaryDirectory() as folder:
        return regbench.tune(*keys, budget="60s", folder=folder).best.metrics["test"]


MODELS = {
    "boosting": partial(scikit_learn, BOOSTING),
    "linear": partial(scikit_learn, LINEAR),
    "catboost": catboost,
    "realmlp": realmlp,
    "mlp": partial(train, "model=mlp"),
    "plain": partial(train, "+reg=none"),
    "regularized": partial(train, REGULARIZED),
    "tuned": tune,
}


def tables_in(folder):
    """Each table's overrides, by its name."""
    index = folder / "index.json"
    files = [{"file": file.name, "target": "last", "task": "auto"} for file in sorted(folder.glob("*.csv"))]
    tables = {}
    for entry in json.loads(index.read_bytes()) if index.exists() else files:
        keys = {"path": str(folder / entry["file"]), "target": entry["target"], "task": entry["task"]}
        tables[Path(entry["file"]).stem] = [format_override(f"dataset.{key}", value) for key, value in keys.items()]
    return tables


def measure(model, keys):
    def cpu_seconds():
        return sum(os.times()[:4])  # with the workers'

    started, cpu_before = time.monotonic(), cpu_seconds()
    test = MODELS[model](keys)
    figures = {"error": test.get("rmse", test["loss"]), "accuracy": test.get("accuracy"), "auc": test.get("auc")}
    return figures | {"seconds": time.monotonic() - started, "CPU seconds": cpu_seconds() - cpu_before}


def summary(rows, held_out):
    """The geometric means hold each ratio between 0.5 and 2, so that no one table decides them."""
    frame = pd.DataFrame(rows).astype({"accuracy": float, "auc": float})
    errors = frame.pivot_table("error", ["table", "split"], "model")
    ratios = np.exp(np.log(errors.div(errors["boosting"], axis=0)).groupby("table").mean())
    parts = {"all": ratios, "held out": ratios.filter(held_out, axis=0)} if held_out else {"all": ratios}
    means = {f"mean of {name}": np.exp(np.log(part.clip(0.5, 2)).mean()) for name, part in parts.items()}
    others = frame.groupby("model")[["accuracy", "auc", "seconds", "CPU seconds"]].mean().T
    table = pd.concat([ratios, pd.DataFrame(means | {"wins": (ratios < 1).sum()}).T, others])
    return table[[model for model in MODELS if model in table]].round(3)


def main():
    installed = [model for model in MODELS if model not in NEEDS or find_spec(NEEDS[model])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=installed)
    parser.add_argument("--splits", type=int, default=1, help="how many values of dataset.split_seed")
    parser.add_argument("--held-out", nargs="+", default=[], metavar="TABLE", help="tables with a mean of their own")
    parser.add_argument(
        "--results", type=Path, help="a JSON file that keeps the figures; those in it are not run again"
    )
    options = parser.parse_args()
    rows = json.loads(options.results.read_bytes()) if options.results and options.results.exists() else []
    done = {(row["table"], row["split"], row["model"]) for row in rows}
    for table, keys in tables_in(options.folder).items():
        for split in range(options.splits):
            for model in dict.fromkeys(["boosting", *options.models]):
                if (table, split, model) not in done:
                    figures = measure(model, ["dataset=csv", *keys, f"dataset.split_seed={split}", "metric=loss"])
                    rows.append({"table": table, "split": split, "model": model, **figures})
                    if options.results:
                        options.results.write_text(json.dumps(rows))
    print(summary(rows, options.held_out).to_string())


if __name__ == "__main__":
    main()

"""A linear model and gradient boosting from scikit-learn, trained and scored on the very rows that a network gets."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from regbench.config.keys import Config
from regbench.data.dataset import Split
from regbench.regularizers.plan import Plan
from regbench.tasks.figures import Judged
from regbench.training.figures import Figures
from regbench.training.prepare import prepare

LINEAR, BOOSTING = "linear model", "gradient boosting"
ROUNDS = (25, 50, 100, 200, 400, 1000)  # the rounds of boosting after which the time is checked
PATIENCE = 20  # rounds
LEAST_PROBABILITY = 1e-15


class Peer(NamedTuple):
    name: str
    config: Config  # of the run whose data and metric it takes
    seconds: float = math.inf  # after which boosting adds no further rounds


def has_peers(plan: Plan) -> bool:
    """Whether the data is a table with one target."""
    schema = plan.data.schema
    return schema.kind == "rows" and "columns" in schema.preparation and plan.data.train.targets[0].numel() == 1


def peer_figures(peer: Peer) -> tuple[str, dict[str, Figures]]:
    """Trains a peer, and returns its name, which says if its time ran out, and its figures on dev and test."""
    plan = prepare(peer.config)
    with warnings.catch_warnings(action="ignore"):  # A linear model need not converge to its last digit.
        name, model = (LINEAR, _linear(plan)) if peer.name == LINEAR else _boosting(plan, peer.seconds)
    return name, figures_of(model, plan)


def arrays(plan: Plan, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Returns a split's standardized inputs, and its classes or standardized target values."""
    targets = split.targets if plan.data.schema.classes else plan.task.dense(split.targets)
    return ((split.stored() - plan.model.mean) / plan.model.std).numpy(), targets.flatten().numpy()


def figures_of(model: Any, plan: Plan) -> dict[str, Figures]:
    """Scores a fitted model with scikit-learn's methods as a network is scored, threshold and all."""
    task = plan.task
    judged: dict[str, Judged] = {}
    for name in "dev", "test":
        split = plan.data.splits[name]
        inputs = arrays(plan, split)[0]
        if plan.data.schema.classes:
            probabilities = np.zeros((len(split), plan.data.schema.outputs))
            probabilities[:, model.classes_] = model.predict_proba(inputs)
            outputs = task.outputs(torch.tensor(probabilities).clamp(min=LEAST_PROBABILITY).log().float())
        else:
            outputs = torch.tensor(model.predict(inputs)).float()[:, None]
        judged[name] = {key: values.numpy() for key, values in task.judge(outputs, split.targets).items()}
    if task.fits_threshold:
        task, judged = task.decide(judged)
    return {name: task.summarize(examples) for name, examples in judged.items()}


def _linear(plan: Plan) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    model = LogisticRegression(max_iter=300) if plan.data.schema.classes else Ridge()
    return model.fit(*arrays(plan, plan.data.train))


def _boosting(plan: Plan, seconds: float) -> tuple[str, Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind: Callable[..., Any] = (
        HistGradientBoostingClassifier if plan.data.schema.classes else HistGradientBoostingRegressor
    )
    model = kind(early_stopping=True, n_iter_no_change=PATIENCE, warm_start=True, random_state=0)
    (x, y), (x_dev, y_dev) = (arrays(plan, plan.data.splits[name]) for name in ("train", "dev"))
    deadline = time.monotonic() + seconds
    for rounds in ROUNDS:
        if model.set_params(max_iter=rounds).fit(x, y, X_val=x_dev, y_val=y_dev).n_iter_ < rounds:
            break
        if time.monotonic() > deadline:
            return f"{BOOSTING} (out of time after {rounds} rounds)", model
    return BOOSTING, model

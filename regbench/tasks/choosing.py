"""Chooses a run's task from its data and the keys `loss`, `metric` and `threshold`."""

from dataclasses import replace
from typing import Annotated

from regbench.config.own_code import is_own_metric
from regbench.data.dataset import Dataset
from regbench.errors import BadInput
from regbench.settings import Auto, Range
from regbench.tasks.kinds import task_for
from regbench.tasks.own import with_own_loss, with_own_metric
from regbench.tasks.ranking import RANKINGS
from regbench.tasks.task import Task

Threshold = Annotated[float, Range(0, 1, open_low=True, open_high=True)] | Auto | None


def choose_task(data: Dataset, loss: str | None, metric: str, threshold: Threshold) -> Task:
    task = task_for(data.schema)
    if isinstance(threshold, float):
        if task.threshold is None:
            raise BadInput(f"threshold={threshold:g} needs two classes, or a multi-label task. Leave it out.")
        task = task_for(replace(data.schema, threshold=threshold))
    if loss:
        task = with_own_loss(task, loss, data.train.targets)
    if is_own_metric(metric):
        task = with_own_metric(task, metric, data.train.targets)
        return replace(task, metric=task.measured[-1])
    if metric == "auto":  # A regression's loss says what it estimates, which RMSE would misjudge.
        metric = "loss" if loss and data.metric == "rmse" else data.metric
    if metric not in task.metrics:
        raise BadInput(
            f"metric={metric} does not fit a {data.schema.task} task. "
            f"Choose from: {', '.join(task.metrics)}; or give a function of your own as module.function."
        )
    if metric in RANKINGS and data.dev is not None and (data.dev.targets == data.dev.targets[0]).all():
        raise BadInput(
            f"metric={metric} has no value on dev, whose examples all have the same target. Raise dataset.dev_size."
        )
    return replace(task, metric=metric, fits_threshold=threshold == "auto" and metric in task.threshold_metrics)

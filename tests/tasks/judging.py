"""Tasks without data, and their results for made-up outputs."""

from dataclasses import replace

from regbench.data.schema import Schema
from regbench.tasks.kinds import task_for


def task_with(classes=0, labels=0, metric="", fits_threshold=False, **keys):
    names = {"classes": tuple(map(str, range(classes))), "labels": tuple(map(str, range(labels)))}
    task = task_for(Schema(kind="rows", shape=(1,), mean=(0.0,), std=(1.0,), **names, **keys))
    return replace(task, metric=metric, fits_threshold=fits_threshold)


def judged(task, outputs, targets):
    return {name: values.numpy() for name, values in task.judge(outputs, targets).items()}

"""Finds the kind of task that a data set or a saved model has."""

from regbench.data.schema import Schema
from regbench.tasks.classification import Classification, TwoClasses
from regbench.tasks.multilabel import Multilabel
from regbench.tasks.regression import Regression
from regbench.tasks.task import Task

TASKS: dict[str, type[Task]] = {"classification": Classification, "multilabel": Multilabel, "regression": Regression}


def task_for(schema: Schema) -> Task:
    return TwoClasses(schema) if len(schema.classes) == 2 else TASKS[schema.task](schema)

"""The regularizers, with one file for each family. To write your own, subclass `Regularizer`."""

from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer, Review
from regbench.regularizers.plan import Plan

__all__ = ["Batch", "Objective", "Outcome", "Plan", "Regularizer", "Review"]

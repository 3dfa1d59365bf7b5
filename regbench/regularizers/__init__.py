"""The regularizers, one file a family. A user's own subclasses `Regularizer`."""

from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer, Review
from regbench.regularizers.plan import Plan

__all__ = ["Batch", "Objective", "Outcome", "Plan", "Regularizer", "Review"]

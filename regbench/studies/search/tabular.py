"""How `model=tabular` is tuned. Its runs are expensive, and its good settings lie close together."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from regbench.config.keys import LENGTH, RATE, regularizer_of
from regbench.config.own_code import own_code
from regbench.config.request import RunSpec
from regbench.regularizers.plan import Plan
from regbench.studies.search.asked import Asked
from regbench.studies.search.knobs import Span

DROPOUT, DECAY = "reg.dropout.p", "reg.weight_decay.lam"
PROVEN = ("dropout", "weight_decay", "early_stopping")  # the stack that is searched first, beside the baseline
# The first trials of that stack and of the baseline, as multiples of the usual values: the defaults, then settings for
# a table with little noise, and for one with much.
OPENINGS: tuple[dict[str, float], ...] = (
    {},
    {LENGTH: 2, DECAY: 0.5, DROPOUT: 0.3},
    {LENGTH: 0.5, RATE: 0.7, DECAY: 3, DROPOUT: 2},
)
SPANS = {
    RATE: Span("times", 0.3, 2, widens=False),
    LENGTH: Span("times", 0.3, 3, widens=False),
    DROPOUT: Span("log", 0.01, 0.5, widens=False),
    DECAY: Span("times", 0.1, 10),
}
MOST_NETWORKS = 8
COUPLING = {"norm_constraint", "spectral_norm", "sam", "gradient_penalty"}  # These take a norm over all the networks.
STEPS_FOR_FOLDS = 4  # the most steps in a run, per second of the budget, at which folds still leave enough trials


def with_narrow_spans(asked: Asked) -> Asked:
    return replace(asked, spans=asked.spans | {key: span for key, span in SPANS.items() if key not in asked.own_spans})


def affords_folds(plan: Plan, budget: float | None) -> bool:
    return budget is None or plan.steps <= STEPS_FOR_FOLDS * budget


def most_networks(config: dict[str, Any], typed: Collection[str]) -> int:
    """Returns how many networks the winner may have. Saved weights fit only one size of ensemble."""
    is_fixed = "model.ensemble" in typed or config["model"].get("ensemble") != 1
    return 1 if is_fixed or config["model"].get("init_from") else MOST_NETWORKS


def trains_alike_in_ensemble(config: dict[str, Any]) -> bool:
    """Whether each network of an ensemble would train as it does alone. A user's regularizer may couple them."""
    is_own = any(map(regularizer_of, own_code(config)))
    return not (is_own or config["clip_norm"] or config["reg"].keys() & COUPLING)


def as_ensemble(spec: RunSpec, networks: int) -> RunSpec:
    """Returns `spec` as an ensemble, in which each network trains as the single one would.

    The networks share out each batch, so a batch size that is set is multiplied by their number.
    """
    if networks == 1:
        return spec
    values = {"model.ensemble": networks}
    if spec.config["batch_size"] != "auto":
        values["batch_size"] = networks * int(spec.config["batch_size"])
    return spec.with_values(values)

"""Which keys of a run are searched, over what values, and on how many folds."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from regbench.config.keys import LENGTH, RATE, Config, flatten, regularizer_of, with_values
from regbench.config.own_code import own_code
from regbench.data.loading import load_data
from regbench.errors import BadInput, suggest
from regbench.regularizers.plan import Plan
from regbench.studies.search.asked import Asked
from regbench.studies.search.knobs import Knob, Span, make_knob, read_span
from regbench.tasks.choosing import choose_task
from regbench.training.prepare import prepare

FOLDS = 5
SMALL_DEV = 500  # examples; with fewer, one dev split cannot tell settings apart
AROUND_DEFAULT = Span("times", 0.1, 10)  # for a regularizer of the user's own that states no range


def knobs_of(config: Config, like: Plan, asked: Asked, typed: Collection[str], stated: Mapping[str, Any]) -> list[Knob]:
    """Returns the knobs to search for this config.

    `typed` are the keys that the user has set. `stated` are the ranges in the regularizers' own files.
    """
    given, resolved = dict(flatten(config)), dict(flatten(prepare(config, like).config))
    if unknown := [key for key in stated if regularizer_of(key) in config["reg"] and key not in resolved]:
        raise BadInput(f"_ranges_ has {unknown[0]}, which is not a key. {suggest(unknown[0], resolved)}")
    spans = _own_spans(config, resolved, stated) | asked.spans
    spans |= {key: read_span(key, span, True) for key, span in stated.items() if key not in asked.own_spans}
    fixed = {*typed, *(key for key in (RATE, LENGTH) if given[key] != "auto")}
    if config["steps"] is not None:
        fixed.add(LENGTH)
    knobs = []
    for key, span in spans.items():
        if key in resolved and key not in fixed and regularizer_of(key) not in asked.base:
            if key in asked.own_spans and span.scale != "times":
                for end in span.low, span.high:  # a range of the user's is not quietly narrowed
                    prepare(with_values(config, {key: round(end) if type(resolved[key]) is int else end}), like)
            knobs.append(make_knob(key, span, resolved[key], partial(_is_allowed, config, like, key)))
    return [knob for knob in knobs if len(knob.values) > 1]


def folds_of(plan: Plan, config: Config) -> int | None:
    """Returns how many folds a trial is scored on, or None for one dev split.

    Small data gets folds, unless the user has sized dev.
    """
    node = config["dataset"]
    assert plan.data.dev is not None
    if node.get("folds") or len(plan.data.dev) >= SMALL_DEV or node.get("dev_size") != "auto":
        return node.get("folds")
    learned_before = config["model"].get("init_from") or any("teacher" in keys for keys in config["reg"].values())
    if learned_before:  # that model has trained on most of each fold's dev
        return None
    with suppress(BadInput):  # There may be too few groups or rows, or a fold may lack a rare class.
        for fold in range(FOLDS):
            data = load_data(plan.config["dataset"] | {"folds": FOLDS, "fold": fold}, refit=False)
            choose_task(data, config["loss"], config["metric"], config["threshold"])
        return FOLDS
    return None


def scoring_cost(plan: Plan) -> float:
    """Estimates a full run's time as a multiple of a trial's. A full run scores three splits after every epoch."""
    assert plan.data.dev is not None
    scored = 2 * len(plan.data.dev) + len(plan.data.test)
    scored *= getattr(plan.parts.architecture, "members", 1)  # each of which scores every example
    return 1 + scored / (
        3 * plan.passes * len(plan.data.train)
    )  # a forward pass costs about a third of a training step


def _own_spans(config: Config, resolved: Mapping[str, Any], stated: Collection[str]) -> dict[str, Span]:
    """Returns default ranges for the user's own regularizers that state none.

    Each positive float among their keys is taken for a strength.
    """
    own = {regularizer_of(key) for key in own_code(config)} - {None, *map(regularizer_of, stated)}
    return {
        key: AROUND_DEFAULT
        for key, value in resolved.items()
        if regularizer_of(key) in own and type(value) is float and value > 0
    }


def _is_allowed(config: Config, like: Plan, key: str, value: float) -> bool:
    """Whether the key takes this value, and its regularizer then still acts."""
    if regularizer_of(key) is None:
        return True
    try:
        return regularizer_of(key) not in prepare(with_values(config, {key: value}), like).idle
    except BadInput:
        return False

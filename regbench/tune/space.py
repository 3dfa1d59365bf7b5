"""The choices that fit this data and model, and the run that each setting of them makes."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from regbench.config.compose import Config, set_value
from regbench.config.overrides import format_override, split_override
from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.regularizers.base import Regularizer
from regbench.runs.inputs import file_hashes
from regbench.sweeps.checks import check_variant
from regbench.training.job import Job, load_data, prepare
from regbench.tune.wishes import Wishes, owner

FOLDS = 5
SMALL_DEV = 500  # examples; with fewer, one dev split cannot tell settings apart

Setting = dict[str, Any]  # each candidate's name to whether it is used, and each searched key to its value


class Span(NamedTuple):
    low: float
    high: float
    log: bool
    usual: float  # what `regbench train` would use, if that is within the range; an int for a whole-number key


@dataclass
class Space:
    spec: RunSpec  # with the base and every candidate in its stack
    base: list[str]
    candidates: dict[str, str | None]  # each to its kind, if a stack may hold only one of that
    spans: dict[str, Span]
    folds: int | None
    metric: str
    data_hash: str
    scoring_cost: float  # how much longer than a trial a run takes, which scores three splits every epoch
    file_hashes: dict[str, str] = field(default_factory=dict)  # of a teacher or a policy

    @property
    def fold_numbers(self) -> list[int | None]:
        return list(range(self.folds)) if self.folds else [None]

    def stack(self, setting: Setting) -> list[str]:
        """Its candidates, without the base."""
        return sorted(name for name in self.candidates if setting.get(name))

    def run(self, setting: Setting, changes: dict[str, Any]) -> RunSpec:
        stack = sorted([*self.base, *self.stack(setting)])
        values = {key: setting[key] for key in self.spans if key in setting} | changes
        config = _with(self.spec.config, stack, values)
        typed = [
            word
            for word in self.spec.overrides
            if word.startswith("--")
            or ((key := split_override(word)[0]) not in ("reg", *values) and owner(key) in (None, *stack))
        ]
        overrides = [*typed, format_override("reg", stack), *map(format_override, values, values.values())]
        return RunSpec(config, overrides, "+".join(stack) or "none", self.spec.hydra_yaml)

    def scored_run(self, setting: Setting, seed_offset: int, fold: int | None) -> RunSpec:
        """A run that has a dev split, on a seed that the user's own run does not have."""
        config = self.spec.config
        changes = {"seed": int(config["seed"]) + seed_offset} | ({"refit": False} if config["refit"] else {})
        return self.run(
            setting, changes | ({} if fold is None else {"dataset.folds": self.folds, "dataset.fold": fold})
        )


def fit_space(wishes: Wishes) -> tuple[Space, list[str]]:
    """Also returns notes on the data. A candidate that cannot act is left out, unless the user named it."""
    (spec,) = wishes.request.runs
    final = prepare(_with(spec.config, wishes.base))
    plain = _with(spec.config, wishes.base, {"refit": False})
    job = prepare(plain) if spec.config["refit"] else final
    data = job.plan.data
    assert data.dev is not None
    folds = _folds(spec.config, len(data.dev))
    fitting, refusals, spans = {}, [], _spans(wishes, plain, job, None)
    for name in wishes.candidates:
        config = _with(spec.config, [*wishes.base, name])
        try:
            regularizer = _adapted(config, name, final)
        except BadInput as refusal:
            refusals.append((name, str(refusal)))
            continue
        # Picking the best epoch of a small dev split flatters a trial more than any regularizer helps it.
        if name in wishes.named or not (folds and regularizer.overrides("review")):
            fitting[name] = regularizer.exclusive
            spans |= _spans(wishes, config, job, regularizer)
    if not fitting:
        raise BadInput(f"No regularizer fits this data and model. {' '.join(why for _, why in refusals)}")
    for why in (why for name, why in refusals if name in wishes.named):
        raise BadInput(why)
    config = _with(spec.config, [*wishes.base, *fitting])
    # A forward pass costs about a third of a training step.
    scoring_cost = 1 + (2 * len(data.dev) + len(data.test)) / (3 * len(data.train))
    whole = RunSpec(config, spec.overrides, spec.label, spec.hydra_yaml)
    space = Space(
        whole, wishes.base, fitting, spans, folds, job.plan.metric, data.hash, scoring_cost, file_hashes(config)
    )
    return space, list(data.notes)


def rounded(value: float) -> float:
    """To two digits, so that the winner's command reads well and is exactly what was tried."""
    return value if isinstance(value, int) else float(f"{value:.2g}")


def _with(config: Config, stack: list[str], values: dict[str, Any] | None = None) -> Config:
    config = copy.deepcopy(config | {"reg": {name: config["reg"][name] for name in sorted(stack)}})
    for key, value in (values or {}).items():
        set_value(config, key, value)
    return config


def _folds(config: Config, dev_size: int) -> int | None:
    node = config["dataset"]
    if node.get("folds") or dev_size >= SMALL_DEV or node.get("dev_size") != "auto":
        return node.get("folds")
    if any("teacher" in keys for keys in config["reg"].values()):  # it has trained on most of each fold's dev
        return None
    with suppress(BadInput):  # too few groups, or a `train_size` that a fold cannot give
        for fold in range(FOLDS):
            load_data(node | {"folds": FOLDS, "fold": fold}, refit=False)
        return FOLDS
    return None


def _adapted(config: Config, name: str, like: Job) -> Regularizer:
    return next(regularizer for regularizer in check_variant(config, like) if regularizer.name == name)


def _spans(wishes: Wishes, config: Config, job: Job, regularizer: Regularizer | None) -> dict[str, Span]:
    """Those of one regularizer, or of the optimizer."""
    spans = {}
    for key, (scale, *ends) in wishes.ranges.items():
        if owner(key) != (regularizer and regularizer.name):
            continue
        usual = getattr(regularizer or job.optimizer, key.rpartition(".")[2])
        if isinstance(usual, bool) or not isinstance(usual, int | float) or (scale == "times" and usual <= 0):
            raise BadInput(f"{key} has a range, but its value {usual} is not a number that such a range can vary.")
        low, high = (type(usual)(rounded(end * usual) if scale == "times" else end) for end in ends)
        for end in low, high:
            check_variant(_with(config, list(config["reg"]), {key: end}), job)
        spans[key] = Span(low, high, scale != "linear", min(max(usual, low), high))
    return spans

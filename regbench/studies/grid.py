"""The rows and columns that `compare` or `ablate` is asked for. Reading them needs no torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from regbench.config.compose import Composer
from regbench.config.keys import regularizer_of, stack_name
from regbench.config.overrides import check_size, format_override
from regbench.config.request import Request, RunSpec, describe, expand, read_axes
from regbench.config.stacks import Row, ablation_pairs, ablation_stacks
from regbench.errors import BadInput
from regbench.settings import Natural, convert
from regbench.studies.search.asked import Asked, one_stack

SEEDS = 5
MOST_COLUMNS = 100


@dataclass(frozen=True)
class Grid:
    request: Request  # of the first column, for the folder and the launcher
    columns: list[RunSpec]  # each has every row's regularizers, and is labelled by what sets it apart
    rows: list[Row]  # the baseline is the first
    pairs: list[tuple[Row, Row]]  # each row that gets a verdict, and the row that it is judged against
    seeds: list[int]
    typed: frozenset[str]  # the keys that the user has set
    listed: dict[str, list[Any]]  # an ablation's keys with several numbers, of which each row takes its best
    is_ablation: bool
    must_fit: bool  # the user named the rows, so one that fits no column is refused

    def plain_runs(self, only: Collection[tuple[str, Row]] | None = None) -> list[RunSpec]:
        """Returns a run of each cell on each seed, with nothing searched.

        `only` holds the (column label, row) pairs to keep.
        """
        runs = []
        for column, row in product(self.columns, self.rows):
            if only is not None and (column.label, row) not in only:
                continue
            cell = column.with_stack(row)
            listed = {key: values for key, values in self.listed.items() if regularizer_of(key) in (None, *row)}
            folds = {"dataset.fold": list(range(count))} if (count := cell.config["dataset"].get("folds")) else {}
            axes = listed | folds | {"seed": self.seeds}
            for values in product(*axes.values()):
                setting = dict(zip(axes, values, strict=True))
                label = ",".join(filter(None, [column.label, describe({"reg": sorted(row)} | setting, axes)]))
                runs.append(replace(cell.with_values(setting), label=label))
        check_size(len(runs))
        return runs


def read_grid(overrides: Sequence[str], asked: Asked, seeds: int | None, composer: Composer, is_ablation: bool) -> Grid:
    swept, _, alone = read_axes(overrides, True, composer)
    axes, base = dict(swept), frozenset(asked.base)
    stacks, all_seeds = axes.pop("reg", None), _seeds(axes.pop("seed", None), seeds)
    if len(axes.get("dataset.fold", ())) > 1:  # every fold is used anyway
        del axes["dataset.fold"]
    if is_ablation:
        parts = frozenset(one_stack(f"+reg={','.join(map(stack_name, stacks or []))}", stacks or [()])) - base
        if not parts:
            raise BadInput("There is nothing to ablate: give a stack beyond any --base, such as +reg=dropout+mixup.")
        rows, pairs = list(ablation_stacks(base, parts)), ablation_pairs(base, parts)
        listed = {key: values for key, values in axes.items() if len(values) > 1 and _is_chosen_by_dev(key, values)}
    else:
        wanted = stacks or [(name,) for name in asked.candidates]
        rows, listed = list(dict.fromkeys([base, *(base | set(stack) for stack in wanted)])), {}
        pairs = [(row, base) for row in rows[1:]]
        if not pairs:
            raise BadInput("There is nothing to compare with the baseline. Name some rows, as in +reg=dropout,mixup.")

    across = [key for key, values in axes.items() if len(values) > 1 and key not in listed]
    words = [format_override(key, values[0]) for key, values in axes.items() if key not in across]
    words += [format_override("reg", sorted(frozenset.union(*rows))), *alone]
    words += [
        f"{key}={','.join(format_override(key, value).partition('=')[2] for value in axes[key])}" for key in across
    ]
    request = expand(words, multirun=True, composer=composer, with_own_sweep=False)
    if len(request.runs) > MOST_COLUMNS:
        raise BadInput(f"These overrides make {len(request.runs):,} columns, and the most is {MOST_COLUMNS}.")
    if any(run.config["refit"] for run in request.runs):
        raise BadInput("refit=true leaves no dev split to choose each row's settings on. Leave it out.")
    columns = [run if across else replace(run, label="") for run in request.runs]
    fixed = {key: values[0] for key, values in axes.items() if len(values) == 1}
    name = f"ablate,{stack_name(rows[-1] - base)}" if is_ablation else f"compare,{describe(fixed, axes)}"
    request = replace(request, label=str(columns[0].config["name"] or name.removesuffix(",baseline")))
    return Grid(request, columns, rows, pairs, all_seeds, frozenset(axes), listed, is_ablation, stacks is not None)


def _is_chosen_by_dev(key: str, values: list[Any]) -> bool:
    return not key.startswith("dataset") and all(type(value) in (int, float) for value in values)


def _seeds(typed: list[Any] | None, count: int | None) -> list[int]:
    """Returns the seeds to run. One typed seed is the first of them, and several typed seeds are all of them."""
    seeds = [convert("seed", seed, Natural) for seed in typed or [0]]
    if len(seeds) > 1:
        if count not in (None, len(seeds)):
            raise BadInput(f"--seeds {count} and the {len(seeds)} values of seed= disagree. Give one of the two.")
        return seeds
    if count is not None and (count := convert("--seeds", count, int)) < 1:
        raise BadInput(f"--seeds {count} will not do: it must be at least 1, and a verdict needs 2 or more.")
    check_size(count or SEEDS)
    return list(range(seeds[0], seeds[0] + (count or SEEDS)))

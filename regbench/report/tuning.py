"""What a finished tuning found: how its finalists stand, whether the winner's gain is clear, and what mattered."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from regbench.config.keys import regularizer_of, stack_name
from regbench.report.groups import Group, SearchResult, group_runs
from regbench.report.labels import as_overrides
from regbench.report.runs import read_run
from regbench.report.sections import Report, Section, data_name, ranked
from regbench.report.statistics import Estimate
from regbench.report.tables import Column, Table, number_columns, with_unit
from regbench.report.verdicts import compare
from regbench.runs.result import RESULT, Result, result_so_far
from regbench.wording import counted, plain

FINALISTS, BEST = "finalists", "best"
BASELINE, DEFAULTS, CONTROL = "baseline", "defaults", "control"  # the finalists without any of the candidates

Trials = Mapping[str, Sequence[dict[str, Any]]]  # keyed by the name of their stack, without the base


def tuning_report(folder: Path, state: Mapping[str, Any], trials: Trials) -> Report:
    """Builds the report of a finished tuning.

    Only the winner gets a verdict. Dev chose it, so the verdict comes from test.
    """
    found, groups = Report([], 0, {}, []), dict[str, Group]()
    for name, setting in state["finalists"].items():
        runs = [
            read_run(file.parent, found.problems) for file in sorted((folder / FINALISTS / name).glob(f"*/{RESULT}"))
        ]
        for group in group_runs(runs)[:1]:
            stack = stack_name(key for key, value in setting.items() if value is True)
            chosen = {key: value for key, value in setting.items() if value is not True}
            own = list(trials.get(stack, []))
            settings = math.prod(len(knob["values"]) for knob in state["knobs"] if knob["key"] in chosen)
            group.search = SearchResult(chosen, [], own, is_exhausted=len(own) >= settings)
            group.label = plain(stack_name(group.stack) + (f" (the {name})" if name in (DEFAULTS, CONTROL) else ""))
            groups[name] = group
    winner = groups[state["winner"]]
    rows = ranked(groups.values())
    found.sections = [Section(data_name(winner), winner.metric, sorted(rows, key=lambda group: group is not winner))]
    bare = [group for group in rows if group.stack == frozenset(state["base"])]
    if bare and winner not in bare:
        (comparison,) = compare([(winner, bare[0])], judged_on="test")
        rates = {key: value for key, value in state["finalists"][state["winner"]].items() if value is not True}
        alike_winner = [group for group in bare if group.search and group.search.chosen.items() <= rates.items()]
        if alike_winner:
            (comparison.control,) = compare([(winner, alike_winner[0])])
        comparison.p = comparison.unadjusted_p
        found.comparisons, found.baselines = {winner: comparison}, dict.fromkeys([winner, bare[0]], bare[0])
    found.exhibits = [_what_mattered(winner, state, trials)]
    if state.get("peers") and (best := result_so_far(folder / BEST)) and best["status"] == "finished":
        found.exhibits.append(_beside_peers(best, state["peers"]))
    return found


def _beside_peers(best: Result, peers: Mapping[str, Mapping[str, float]]) -> Table:
    metric, networks = best["metric"], best["config"]["model"].get("ensemble", 1)
    winner = "the winner" + (f", an ensemble of {networks}" if networks > 1 else "")
    rows = {winner: {split: own[metric] for split, own in best["metrics"].items()}, **dict(sorted(peers.items()))}
    figures = {
        split: [None if own.get(split) is None else Estimate(own[split], 1) for own in rows.values()]
        for split in ("dev", "test")
    }
    title = f"Beside scikit-learn's models on the same rows, in {with_unit(metric)}. Those are not tuned."
    return Table(title, Column("model", list(map(plain, rows))), [number_columns(figures, metric)])


def _what_mattered(winner: Group, state: Mapping[str, Any], trials: Trials) -> Table:
    def best(stacks: Iterable[str]) -> float | None:
        figures = [t["dev"] for stack in stacks for t in trials.get(stack, []) if t["status"] == "finished"]
        return (max if winner.higher_is_better else min)(figures, default=None)

    def less(first: float | None, second: float | None) -> Estimate | None:
        return None if first is None or second is None else Estimate(first - second, 1)

    tried = {name for stack in trials for name in stack.split("+")}
    names = sorted((n for n in state["candidates"] if n in tried), key=lambda name: name not in winner.stack)
    chosen, in_winner = winner.search.chosen if winner.search else {}, []
    for name in names:
        own = {key.rpartition(".")[2]: value for key, value in chosen.items() if regularizer_of(key) == name}
        in_winner.append((" ".join(as_overrides(own)) or "yes") if name in winner.stack else "no")
    lacking = [[stack for stack in trials if name not in stack.split("+")] for name in names]
    changes = {
        "alone": [less(best([name]), best(["none"])) for name in names],
        "without": [
            less(best(s), best(trials)) if n in winner.stack else None for n, s in zip(names, lacking, strict=True)
        ],
    }
    title = (
        f"What mattered in {counted(sum(map(len, trials.values())), 'trial')}, in {with_unit(winner.metric)} on dev. "
        "Alone: its best trial less the baseline's. Without: the best trial that lacks it, less the best of all."
    )
    blocks = [[Column("in the winner", in_winner), *number_columns(changes, winner.metric, sign="+")]]
    return Table(title, Column("regularizer", list(map(plain, names))), blocks)

"""The end of a tuning: the leaders run on fresh seeds, and the winner is trained as an ensemble if it can be one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from regbench.config.request import RunSpec
from regbench.errors import Unfinished
from regbench.report.tuning import BASELINE, BEST, CONTROL, DEFAULTS, FINALISTS
from regbench.runs.result import result_so_far
from regbench.studies.search import tabular
from regbench.studies.search.equal import seconds_a_seed
from regbench.studies.search.stacks import StackSearch
from regbench.studies.search.trial import Setting, mean_merit
from regbench.studies.study import Study

FINALS = ((3, 5), (3, 4), (2, 4), (2, 3), (1, 3), (1, 2))  # leaders and seeds, from what is wanted to the least
SHARE_FOR_FINALS = 0.35  # of the budget
SHARE_FOR_FINALS_BEFORE_ENSEMBLE, SHARE_FOR_ENSEMBLE = 0.25, 0.35  # More networks gain more than more seeds do.
FURTHER_NETWORK = 0.7  # of the first one's time, since the networks of an ensemble share each operation
SECONDS_TO_REPORT = 1.0


def plan_finals(study: Study, stacks: StackSearch) -> tuple[dict[str, Setting], int, float]:
    """Returns the finalists, the number of seeds that each gets, and the seconds that the rest of the tuning needs.

    The finalists are the baseline and as many leaders as there is time for.
    """
    state, standings = study.state, stacks.standings()
    leaders = [(cell, best.setting) for cell, best in standings if cell is not stacks.baseline]
    baselines = [(cell, best.setting) for cell, best in standings if cell is stacks.baseline]
    defaults = {knob.key: knob.values[knob.usual] for knob in stacks.baseline.knobs}
    budget, further_networks = state["budget"] or math.inf, state.get("most_networks", 1) - 1
    share = SHARE_FOR_FINALS_BEFORE_ENSEMBLE if further_networks else SHARE_FOR_FINALS
    cost = state["scoring_cost"]
    for count, seeds in FINALS:
        entrants = dict(zip([BASELINE], baselines, strict=False))
        if count > 1 and baselines and baselines[0][1] != defaults:
            entrants[DEFAULTS] = stacks.baseline, defaults
        entrants |= {f"leader{place}": leader for place, leader in enumerate(leaders[:count], 1)}
        seeds = min(seeds, 3) if state["folds"] else seeds
        a_seed = [seconds_a_seed(cell, cell.seconds(setting), cost) for cell, setting in entrants.values()]
        control = max(a_seed) if _has_time_for_control(state, seeds) else 0  # about as long as the longest finalist
        own_run = max(a_seed) / (state["folds"] or 1)  # The winner's own run has only one worker.
        seconds = seeds * (sum(a_seed) + control) / study.at_once + own_run + SECONDS_TO_REPORT
        if seconds <= share * budget:
            break
    seconds += min(further_networks * FURTHER_NETWORK * own_run, max(SHARE_FOR_ENSEMBLE * budget - own_run, 0))
    named = {
        name: dict.fromkeys(cell.spec.stack - stacks.base, True) | setting for name, (cell, setting) in entrants.items()
    }
    return named, seeds, seconds


def settle_winner(study: Study, stacks: StackSearch) -> None:
    state, leader = study.state, _run_finalists(study, stacks)
    own_rates = {knob.key: state["finalists"][leader][knob.key] for knob in stacks.baseline.knobs}
    lacks_control = own_rates not in state["finalists"].values() and _has_time_for_control(state, state["seeds"])
    if lacks_control and _stack(stacks, state["finalists"][leader]) != stacks.base:
        state["finalists"][CONTROL] = own_rates  # the baseline at the leader's own rate and length
        leader = _run_finalists(study, stacks)
    state["winner"], state["networks"] = leader, _networks(study, stacks, state["finalists"][leader])
    study.manifest.save()


def train_winner(study: Study, stacks: StackSearch) -> None:
    setting = study.state["finalists"][study.state["winner"]]
    winner = stacks.cell(_stack(stacks, setting))
    if (networks := int(study.state.get("networks", 1))) > 1:
        study.close_pool()  # An ensemble has work for all the cores, as it has under `regbench train`.
    spec = winner.spec.with_values(winner.values_of(setting))
    if spec.config["refit"] and (threshold := _usual_threshold(study.folder / FINALISTS / study.state["winner"])):
        spec = spec.with_values({"threshold": threshold})  # It has no dev of its own to choose one on.
    study.train_in({BEST: tabular.as_ensemble(spec, networks)})
    if not (best := result_so_far(study.folder / BEST)) or best["status"] != "finished":
        raise Unfinished("The winner's own run did not finish.")


def _usual_threshold(folder: Path) -> float | None:
    """Returns the median threshold that a finalist's runs chose on dev, or None if most kept the plain one."""
    results = [result for run in folder.iterdir() if (result := result_so_far(run))]
    chosen = [result["threshold"] for result in results if "threshold" in result]
    return float(f"{median(chosen):.4g}") if chosen and 2 * len(chosen) >= len(results) else None


def _has_time_for_control(state: Mapping[str, Any], seeds: int) -> bool:
    """Whether the finals should include a control.

    Where time is so short that they have the fewest seeds, an ensemble makes better use of it.
    """
    return state.get("most_networks", 1) == 1 or seeds > FINALS[-1][1]


def _networks(study: Study, stacks: StackSearch, setting: Setting) -> int:
    """Returns how many networks the winner gets: as many as there is time for, since more are seldom worse."""
    state, most = study.state, study.state.get("most_networks", 1)
    if not tabular.trains_alike_in_ensemble(stacks.cell(_stack(stacks, setting)).spec.config):
        return 1
    if not state["budget"]:
        return most
    cells = stacks.cell(_stack(stacks, setting)), stacks.baseline  # A trial may have stopped earlier than this will.
    one = max(seconds_a_seed(cell, cell.seconds(setting), state["scoring_cost"]) for cell in cells)
    one /= state["folds"] or 1
    spare = max(state["budget"] - study.manifest.seconds - SECONDS_TO_REPORT - one, 0)
    return min(1 + int(spare / (FURTHER_NETWORK * one)), most)


def _run_finalists(study: Study, stacks: StackSearch) -> str:
    """Trains the finalists, and returns the name of the best on dev among those whose every run finished.

    The baseline wins a tie.
    """
    runs: dict[str, dict[str, RunSpec]] = {}
    first_seed = int(stacks.spec.config["seed"]) + 1
    for name, setting in study.state["finalists"].items():
        cell, runs[name] = stacks.cell(_stack(stacks, setting)), {}
        for seed in range(first_seed, first_seed + study.state["seeds"]):
            for fold, spec in enumerate(cell.runs(setting, seed)):
                folder = f"{FINALISTS}/{name}/seed={seed}" + (f",fold={fold}" if cell.folds else "")
                runs[name][folder] = replace(spec, keeps_model=False)
    study.train_in({folder: spec for own in runs.values() for folder, spec in own.items()})
    if study.failures:
        raise Unfinished("Some of the final runs failed.")
    merits = {name: mean_merit([study.folder / folder for folder in own]) for name, own in runs.items()}
    best = max(merits, key=merits.__getitem__)
    if not math.isfinite(merits[best]):
        raise Unfinished("Every finalist diverged on some seed. Set a lower optimizer.lr.")
    return best


def _stack(stacks: StackSearch, setting: Setting) -> frozenset[str]:
    return stacks.base | {name for name in stacks.kinds if setting.get(name) is True}

"""A tuning searches stacks on dev, settles the winner on fresh seeds, and leaves it as an ordinary run in `best/`."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from regbench.config.keys import with_values
from regbench.config.launchers import chosen_launcher
from regbench.config.request import RunSpec
from regbench.errors import BadInput, Unfinished
from regbench.execution.checks import checkable
from regbench.execution.launch import in_words
from regbench.execution.pool import Pool
from regbench.models.tabular import Tabular
from regbench.progress import tell, working
from regbench.report.tuning import BASELINE, BEST, CONTROL, DEFAULTS, FINALISTS
from regbench.runs.identity import check_same_inputs, input_hashes
from regbench.runs.record import unfinished_result
from regbench.runs.result import is_settled, result_so_far
from regbench.studies.candidates import Candidates
from regbench.studies.comparison import mean_merit
from regbench.studies.manifest import Listed
from regbench.studies.peers import BOOSTING, LINEAR, Peer, has_peers, peer_figures
from regbench.studies.search import tabular
from regbench.studies.search.asked import USUAL_BUDGET, Asked
from regbench.studies.search.cell import Cell
from regbench.studies.search.equal import SECONDS_TO_WRITE_A_RUN, usual_seconds
from regbench.studies.search.knobs import Knob
from regbench.studies.search.space import folds_of, knobs_of, scoring_cost
from regbench.studies.search.stacks import StackSearch
from regbench.studies.search.trial import Setting
from regbench.studies.study import Study, open_study
from regbench.training.prepare import prepare
from regbench.wording import counted, duration, format_figure

SHARE_FOR_FINALS = 0.35  # of the budget
SHARE_FOR_FINALS_OF_ENSEMBLE, SHARE_FOR_ENSEMBLE = 0.25, 0.3  # Averaging networks gains more than further seeds do.
SHARE_FOR_PEERS = 0.1
FURTHER_NETWORK = 0.7  # of the first one's time, since the networks of an ensemble share each operation
FINALS = ((3, 5), (3, 4), (2, 4), (2, 3), (1, 3), (1, 2))  # leaders and seeds, from what is wanted to the least
LEAST_RUNS = 14  # of the usual length, in turn: a few trials, then a baseline and a leader on two seeds, and the winner
LEAST_RUNS_FROM_PROVEN = 8  # the same, where two trials will do
SECONDS_TO_REPORT = 1.0


def start_tuning(candidates: Candidates, asked: Asked, started: float | None = None) -> Path:
    """`started` is when the command began, by the monotonic clock, since the budget is for all of it."""
    request, started = candidates.request, started or time.monotonic()
    launcher, (whole,) = chosen_launcher(request.composition.hydra), request.runs
    as_given = checkable(whole.with_stack(asked.base).config, launcher)
    final = prepare(as_given)
    baseline = prepare(as_given | {"refit": False}) if whole.config["refit"] else final
    budget = asked.budget or (None if asked.trials else USUAL_BUDGET)
    folds, kinds, refusals = folds_of(baseline, whole.config), {}, {}
    if is_tabular := isinstance(baseline.parts.architecture, Tabular):
        asked = tabular.with_narrow_spans(asked)
        if not tabular.affords_folds(baseline, budget):
            folds = whole.config["dataset"].get("folds")
    knobs: dict[str, Knob] = {}
    for name in candidates.names:
        config = checkable(whole.with_stack([*asked.base, name]).config, launcher)
        try:
            regularizer = next((each for each in prepare(config, final).stack if each.name == name), None)
        except BadInput as refusal:
            refusals[name] = str(refusal)
            continue
        # Picking the best epoch of a small dev split flatters a trial more than any regularizer helps it.
        if regularizer and (name in candidates.named or not (folds and regularizer.overrides("review"))):
            kinds[name] = regularizer.exclusive
            found = knobs_of(
                with_values(config, {"refit": False}), baseline, asked, candidates.typed, request.composition.ranges
            )
            knobs |= {knob.key: knob for knob in found}
    if misfits := [why for name, why in refusals.items() if name in candidates.named]:
        raise BadInput(misfits[0])
    if not kinds:
        raise BadInput(f"No regularizer fits this data and model. {' '.join(refusals.values())}")

    scored = f"{folds}-fold cross-validation" if folds else "dev"
    tell(*baseline.data.notes, f"Candidates: {', '.join(kinds)}. Scored by {baseline.metric} on {scored}.")
    spec = whole.with_stack([*asked.base, *kinds])
    inputs = input_hashes(
        unfinished_result(spec, replace(baseline, config=baseline.config | {"reg": spec.config["reg"]}))
    )
    with open_study("tuning", request.folder, request.label, launcher, [BEST, FINALISTS]) as study:
        study.manifest.templates, study.manifest.started = [Listed(spec, inputs=inputs)], started
        study.manifest.state = {
            "base": list(asked.base),
            "candidates": kinds,  # each with its kind, if a stack may hold only one of that
            "knobs": [vars(knob) for knob in knobs.values()],
            "folds": folds,
            "metric": baseline.metric,
            "scoring_cost": scoring_cost(baseline),
            "trials": asked.trials,
            "budget": budget,
            "proven": [name for name in tabular.PROVEN if is_tabular and name in kinds],
            "most_networks": tabular.most_networks(spec.config, candidates.typed) if is_tabular else 1,
            "peers": {} if has_peers(baseline) else None,  # each one's figures in the metric, by split
            "finalists": {},  # each one's setting, in which its regularizers' names are true
            "seeds": 0,
            "winner": None,
        }
        study.manifest.save()
        carry_on(study)
        return study.folder


def carry_on(study: Study) -> None:
    state, stacks = study.state, StackSearch(study)
    if (
        (best := result_so_far(study.folder / BEST))
        and best["status"] == "finished"
        and is_settled(best, study.folder / BEST)
    ):
        return
    singles = [stacks.cell(stacks.base | {name}).spec.with_values({"refit": False}) for name in stacks.kinds]
    checked = study.check([*singles, *stacks.baseline.runs({}, 0)])  # the workers inherit each fold's data
    for result in checked.results[: len(singles)]:
        check_same_inputs(study.manifest.templates[0].inputs, result)
    pool = study.pool(checked.demand, state["trials"])
    if not state["finalists"]:
        _search(study, stacks, pool)
        state["finalists"], state["seeds"], _ = _finalists(study, stacks)
        study.manifest.save()
    if not state["winner"]:
        leader = _run_finalists(study, stacks)
        own_rates = {knob.key: state["finalists"][leader][knob.key] for knob in stacks.baseline.knobs}
        lacks_control = own_rates not in state["finalists"].values() and _has_time_for_control(state, state["seeds"])
        if lacks_control and _stack(stacks, state["finalists"][leader]) != stacks.base:
            state["finalists"][CONTROL] = own_rates  # the baseline at the leader's own rate and length
            leader = _run_finalists(study, stacks)
        state["winner"], state["networks"] = leader, _networks(study, stacks, state["finalists"][leader])
        study.manifest.save()
    setting = state["finalists"][state["winner"]]
    winner = stacks.cell(_stack(stacks, setting))
    if (networks := int(state.get("networks", 1))) > 1:
        study.close_pool()  # An ensemble has work for all the cores, as it has under `regbench train`.
    study.train_in({BEST: tabular.as_ensemble(winner.spec.with_values(winner.values_of(setting)), networks)})
    if not (best := result_so_far(study.folder / BEST)) or best["status"] != "finished":
        raise Unfinished("The winner's own run did not finish.")


def _search(study: Study, stacks: StackSearch, pool: Pool) -> None:
    state, budget = study.state, study.state["budget"]
    state.setdefault("lag", math.ceil(study.at_once / 2))
    for cell in stacks.cells.values():
        cell.lag = max(state["lag"], 2 if cell is stacks.baseline else 1)
    if budget and not stacks.trials:
        _check_budget(study, usual_seconds(pool, [stacks.baseline])[stacks.baseline], budget)
    if state.get("peers") == {}:
        _train_peers(study, stacks, pool)
    tell(f"Searching, {study.at_once:,} trials at a time, in {study.folder}")
    seen, reserve, leader, can_stop = -1, 0.0, None, False

    def time_used() -> float:
        return study.manifest.seconds / max(budget - reserve, 1e-9) if budget else 0.0

    def tick() -> bool:
        nonlocal seen, reserve, leader, can_stop
        if seen != (seen := stacks.trials) and (standings := stacks.standings()):
            reserve, (cell, best) = _finalists(study, stacks)[2], standings[0]
            can_stop = len(standings) > 1
            if best.dev is not None and (leader is None or (best.merit or 0) > leader):
                leader = best.merit
                tell(f"trial {seen}, {cell.name}: dev {state['metric']} {format_figure(state['metric'], best.dev)}")
        by_time, by_trials = study.manifest.seconds / (budget or math.inf), seen / (state["trials"] or math.inf)
        bar.show(min(max(by_time, by_trials), 0.99), 1, f"{counted(seen, 'trial')}, {pool.running:,} running")
        return time_used() < 1 or not (can_stop or seen >= LEAST_RUNS)

    with working("") as bar:
        stacks.run(pool, time_used, tick)
    if not stacks.standings():
        errors = [trial.error for trials in stacks.logged.values() for trial in trials.values() if trial.error]
        study.failures += len(errors)
        raise Unfinished(f"No trial finished. {errors[-1] if errors else 'They diverged. Set a lower optimizer.lr.'}")


def _train_peers(study: Study, stacks: StackSearch, pool: Pool) -> None:
    state, config = study.state, stacks.baseline.spec.with_values({"refit": False}).config
    peers = [Peer(name, config, SHARE_FOR_PEERS * (state["budget"] or math.inf)) for name in (BOOSTING, LINEAR)]
    for peer, outcome in pool.each(peer_figures, peers):
        if isinstance(outcome, Exception):
            tell(f"The {peer.name} could not be trained for comparison. {in_words(outcome)}", trouble=True)
        else:
            name, figures = outcome
            state["peers"] |= {name: {split: own[state["metric"]] for split, own in figures.items()}}
    study.manifest.save()


def _check_budget(study: Study, a_trial: float, budget: float) -> None:
    runs = LEAST_RUNS_FROM_PROVEN if study.state.get("proven") else LEAST_RUNS
    least = study.manifest.seconds + runs * a_trial / study.at_once + SECONDS_TO_REPORT
    if least > budget:
        raise BadInput(
            f"--budget {duration(budget)} is too short: one trial takes about {duration(a_trial)} here, and the "
            f"final runs come after the trials. Give at least --budget {duration(1.5 * least)}, or lower epochs."
        )


def _finalists(study: Study, stacks: StackSearch) -> tuple[dict[str, Setting], int, float]:
    """The baseline and as many leaders as there is time for; how many seeds they get; and the seconds to the end."""
    state, standings = study.state, stacks.standings()
    leaders = [(cell, best.setting) for cell, best in standings if cell is not stacks.baseline]
    baselines = [(cell, best.setting) for cell, best in standings if cell is stacks.baseline]
    defaults = {knob.key: knob.values[knob.usual] for knob in stacks.baseline.knobs}
    budget, further_networks = state["budget"] or math.inf, state.get("most_networks", 1) - 1
    share = SHARE_FOR_FINALS_OF_ENSEMBLE if further_networks else SHARE_FOR_FINALS
    for count, seeds in FINALS:
        entrants = dict(zip([BASELINE], baselines, strict=False))
        if count > 1 and baselines and baselines[0][1] != defaults:
            entrants[DEFAULTS] = stacks.baseline, defaults
        entrants |= {f"leader{place}": leader for place, leader in enumerate(leaders[:count], 1)}
        seeds = min(seeds, 3) if state["folds"] else seeds
        a_seed = [_seconds_a_seed(cell, setting, state["scoring_cost"]) for cell, setting in entrants.values()]
        control = max(a_seed) if _has_time_for_control(state, seeds) else 0  # about as long as the longest finalist
        own_run = max(a_seed) / (state["folds"] or 1)  # The winner's has one worker.
        seconds = seeds * (sum(a_seed) + control) / study.at_once + own_run + SECONDS_TO_REPORT
        if seconds <= share * budget:
            break
    seconds += min(further_networks * FURTHER_NETWORK * own_run, SHARE_FOR_ENSEMBLE * budget)
    named = {
        name: dict.fromkeys(cell.spec.stack - stacks.base, True) | setting for name, (cell, setting) in entrants.items()
    }
    return named, seeds, seconds


def _has_time_for_control(state: Mapping[str, Any], seeds: int) -> bool:
    """Where time is so short that the finals have the fewest seeds, an ensemble makes better use of it."""
    return state.get("most_networks", 1) == 1 or seeds > FINALS[-1][1]


def _networks(study: Study, stacks: StackSearch, setting: Setting) -> int:
    """For the winner: as many as there is time for, since an average of more is seldom worse."""
    state, most = study.state, study.state.get("most_networks", 1)
    if not state["budget"]:
        return most
    cells = stacks.cell(_stack(stacks, setting)), stacks.baseline  # A trial may have stopped earlier than this will.
    one = max(_seconds_a_seed(cell, setting, state["scoring_cost"]) for cell in cells) / (state["folds"] or 1)
    spare = max(state["budget"] - study.manifest.seconds - SECONDS_TO_REPORT - one, 0)
    return min(1 + int(spare / (FURTHER_NETWORK * one)), most)


def _seconds_a_seed(cell: Cell, setting: Setting, scoring_cost: float) -> float:
    return cell.seconds(setting) * scoring_cost + (cell.folds or 1) * SECONDS_TO_WRITE_A_RUN


def _run_finalists(study: Study, stacks: StackSearch) -> str:
    """Returns the best by dev alone, among those whose every run finished. The baseline wins a tie."""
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

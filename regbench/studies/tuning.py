"""A tuning searches stacks on dev, settles the winner on fresh seeds, and leaves it as an ordinary run in `best/`."""

import math
import time
from dataclasses import replace
from pathlib import Path

from regbench.config.keys import with_values
from regbench.config.launchers import chosen_launcher
from regbench.errors import BadInput, Unfinished
from regbench.execution.checks import checkable
from regbench.execution.launch import in_words
from regbench.execution.pool import Pool
from regbench.models.tabular import Tabular
from regbench.progress import tell, working
from regbench.report.tuning import BEST, FINALISTS
from regbench.runs.identity import check_same_inputs, input_hashes
from regbench.runs.record import unfinished_result
from regbench.runs.result import is_settled, result_so_far
from regbench.studies.candidates import Candidates
from regbench.studies.manifest import Listed
from regbench.studies.peers import BOOSTING, LINEAR, Peer, has_peers, peer_figures
from regbench.studies.search import tabular
from regbench.studies.search.asked import USUAL_BUDGET, Asked
from regbench.studies.search.equal import usual_seconds
from regbench.studies.search.finals import SECONDS_TO_REPORT, plan_finals, settle_winner, train_winner
from regbench.studies.search.knobs import Knob
from regbench.studies.search.space import folds_of, knobs_of, scoring_cost
from regbench.studies.search.stacks import StackSearch
from regbench.studies.study import Study, open_study
from regbench.training.prepare import prepare
from regbench.wording import counted, duration, format_figure

SHARE_FOR_PEERS = 0.1  # of the budget
LEAST_RUNS = 14  # usual runs that a budget must fit: a few trials, a baseline and a leader on two seeds, the winner
LEAST_RUNS_FROM_PROVEN = 8  # the same, where two trials will do


def start_tuning(candidates: Candidates, asked: Asked, started: float | None = None) -> Path:
    """Runs a new tuning to its end, and returns its folder.

    `started` is when the command began, by the monotonic clock, since the budget covers the whole command.
    """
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
        state["finalists"], state["seeds"], _ = plan_finals(study, stacks)
        study.manifest.save()
    if not state["winner"]:
        settle_winner(study, stacks)
    train_winner(study, stacks)


def _search(study: Study, stacks: StackSearch, pool: Pool) -> None:
    state, budget = study.state, study.state["budget"]
    state.setdefault("lag", math.ceil(study.at_once / 2))
    for cell in stacks.cells.values():
        cell.lag = max(state["lag"], 2 if cell is stacks.baseline else 1)
    if budget and not stacks.trials:
        _check_budget(study, usual_seconds(pool, [stacks.baseline])[stacks.baseline], budget)
    if state.get("peers") == {}:
        _train_peers(study, stacks, pool)
    tell(f"Searching, up to {study.at_once:,} trials at a time, in {study.folder}")
    seen, reserve, leader, can_stop = -1, 0.0, None, False

    def time_used() -> float:
        return study.manifest.seconds / max(budget - reserve, 1e-9) if budget else 0.0

    def tick() -> bool:
        nonlocal seen, reserve, leader, can_stop
        has_news, seen = seen != stacks.trials, stacks.trials
        if has_news and (standings := stacks.standings()):
            reserve, (cell, best) = plan_finals(study, stacks)[2], standings[0]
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

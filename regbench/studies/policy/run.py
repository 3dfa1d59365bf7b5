"""A whole search for a policy, from its config to its folder."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from regbench.augment.policy import POLICY_FILE, write_policy
from regbench.config.request import Request, RunSpec
from regbench.config.stored import as_stored
from regbench.errors import BadInput, Unfinished
from regbench.files import write_json
from regbench.progress import Advance, tell, working
from regbench.randomness import Stream
from regbench.regularizers.plan import Plan
from regbench.runs.events import Events
from regbench.runs.record import unfinished_result
from regbench.runs.run import announcement
from regbench.settings import build
from regbench.studies.policy.children import ChildReward
from regbench.studies.policy.controller import Controller, Proposal, RandomSearch
from regbench.studies.policy.rounds import Reward, run_rounds
from regbench.studies.policy.settings import Settings
from regbench.studies.policy.symmetry import SymmetryReward
from regbench.studies.search.trial import dev_figures
from regbench.studies.study import Study, listing, open_study
from regbench.training.loop import Diverged
from regbench.training.prepare import prepare

FORMAT = 2
SUMMARY = "search.json"
FILES = {"controller": POLICY_FILE, "random": "random_search.json"}
MOST_ROUNDS_SHOWN = 10


def start_search(request: Request) -> Path:
    config = dict(request.runs[0].config)
    settings = build("search", Settings, config.pop("search"))
    spec = replace(request.runs[0], config=config)
    plan = _checked_plan(spec, settings)
    tell(*plan.data.notes, announcement(plan))
    label = f"search_{request.label}".removesuffix("_baseline").replace(",", "_")
    with open_study("policy search", request.folder, label, {"kind": "workers"}, [SUMMARY, *FILES.values()]) as study:
        study.manifest.templates, study.manifest.state = (
            [listing(spec, unfinished_result(spec, plan))],
            asdict(settings),
        )
        study.manifest.save()
        carry_on(study)
        return study.folder


def _checked_plan(spec: RunSpec, settings: Settings) -> Plan:
    if "autoaugment" in spec.stack:
        raise BadInput("+reg=autoaugment is what the search learns, so leave it out of the stack.")
    plan = prepare(spec.config)
    if not plan.data.schema.pixels:
        raise BadInput(
            f"dataset={spec.config['dataset']['choice']} has no images that run from black to white, and a policy "
            "changes pixels. To search other regularizers, use regbench tune."
        )
    if plan.data.dev is None:
        raise BadInput("refit=true leaves no dev split to reward proposals on. Search first, and refit afterwards.")
    if settings.reward == "cheap" and not plan.data.schema.classes:
        raise BadInput("search.reward=cheap needs classes, one for each image. For this task, use search.reward=child.")
    return plan


def carry_on(study: Study) -> None:
    """Takes a policy search from wherever it stands to its end.

    Each round's rewards are logged. A resumed search makes the same proposals again, and reads their rewards back.
    """
    if (study.folder / SUMMARY).is_file():
        return
    settings, spec = build("search", Settings, study.state), study.manifest.templates[0].spec
    checked, plan = study.check_listed(study.manifest.templates), prepare(spec.config)
    logged = {(line["proposer"], line["round"]): line["rewards"] for line in study.manifest.logged()}

    @cache
    def judge() -> Reward:
        if settings.reward == "child":
            return ChildReward(spec.config, study.pool(checked.demand, int(settings.proposals)))
        with working("Training the model that judges the proposals") as bar:
            dev_figures(plan, bar)
        return SymmetryReward(plan.model, plan, settings)

    def reward(proposer: str, proposals: list[Proposal], round_number: int, advance: Advance) -> np.ndarray:
        if (proposer, round_number) in logged:
            return np.array(logged[proposer, round_number], float)
        rewards = judge()(proposals, round_number, advance)
        study.manifest.log({"proposer": proposer, "round": round_number, "rewards": rewards.tolist()})
        return rewards

    try:
        if not logged:
            judge()  # so that a judge which cannot serve is refused before anything is written
        rewards = _run_proposers(study.folder, plan, settings, reward)
    except Diverged:
        lower = float(plan.parts.optimizer.lr) / 10
        raise Unfinished(f"Training diverged, so no proposal can be judged. Try optimizer.lr={lower:g}.") from None
    config = as_stored(plan.config) | {"search": asdict(settings)}
    summary = {"format": FORMAT, "overrides": spec.overrides, "config": config, "rewards": rewards}
    write_json(study.folder / SUMMARY, summary | {"shape": plan.data.schema.shape})


def _run_proposers(folder: Path, plan: Plan, settings: Settings, reward: Callable[..., np.ndarray]) -> dict[str, dict]:
    """Runs the controller and then its control. Each policy is written as soon as it is known."""
    size, rounds = settings.proposal_size, int(settings.rounds)
    controller = Controller(size, Stream(plan.seed, "search/controller"), settings.lr, settings.entropy)
    proposers: dict[str, Controller | RandomSearch] = {"controller": controller}
    if settings.control:
        proposers["random"] = RandomSearch(size, Stream(plan.seed, "search/random"))
    rewards = {}
    with closing(Events(folder)) as events:
        events.overlays(["reward", "best_reward"])

        def show(name: str, number: int, values: np.ndarray) -> None:
            events.scalars({f"reward/{name}": values.mean(), f"best_reward/{name}": values.max()}, number)
            if number % -(-rounds // MOST_ROUNDS_SHOWN) == 0 or number in (1, rounds):
                tell(f"round {number}/{rounds}: mean reward {values.mean():.3f}, best {values.max():.3f}")

        for name, proposer in proposers.items():
            with working(f"Judging {settings.judged:,} proposals ({name})", settings.judged) as advance:
                found = run_rounds(proposer, partial(reward, name), settings, partial(show, name), advance)
            write_policy(folder / FILES[name], found.policy)
            rewards[name] = {"policy": found.reward, "rounds": found.means}
    return rewards

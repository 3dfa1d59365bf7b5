"""A whole search, from its config to its folder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from regbench.augment.policy import POLICY_FILE, write_policy
from regbench.config.compose import Config
from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.files import write_json
from regbench.progress import working
from regbench.randomness import Stream
from regbench.runs.events import Events
from regbench.search.blind import train_blind
from regbench.search.children import child_reward
from regbench.search.controller import Controller, RandomSearch
from regbench.search.rounds import Found, Reward, run_rounds
from regbench.search.settings import Settings
from regbench.search.symmetry import SymmetryReward
from regbench.settings import build
from regbench.training.job import Job, prepare

FORMAT = 1
SUMMARY = "search.json"
FILES = {"controller": POLICY_FILE, "random": "random_search.json"}


@dataclass(frozen=True)
class Search:
    spec: RunSpec
    settings: Settings
    config: Config  # of the judge or, with a policy added, of each child
    job: Job


def prepare_search(spec: RunSpec) -> Search:
    config = {key: value for key, value in spec.config.items() if key != "search"}
    settings = build("search", Settings, spec.config["search"])
    if "autoaugment" in config["reg"]:
        raise BadInput("+reg=autoaugment is what the search learns, so leave it out of the stack.")
    job = prepare(config)
    data = job.plan.data
    if not data.schema.pixels:
        raise BadInput(
            f"dataset={config['dataset']['choice']} has no images that run from black to white, and a policy "
            "changes pixels. To search other regularizers, use regbench tune."
        )
    if data.dev is None:
        raise BadInput("refit=true leaves no dev split to reward proposals on. Search first, and refit afterwards.")
    if settings.reward == "cheap" and not data.schema.classes:
        raise BadInput("search.reward=cheap needs classes, and this task is a regression. Use search.reward=child.")
    return Search(spec, settings, config, job)


def reward_for(search: Search) -> AbstractContextManager[Reward]:
    if search.settings.reward == "cheap":
        return _cheap_reward(search)
    return child_reward(search.config, int(search.settings.proposals))


@contextmanager
def _cheap_reward(search: Search) -> Iterator[Reward]:
    with working("Training the model that judges the proposals", search.job.plan.epochs) as advance:
        model, _ = train_blind(search.job, advance)
    yield SymmetryReward(model, search.job.plan, search.settings)


def run_search(
    search: Search,
    reward: Reward,
    folder: Path,
    on_round: Callable[[str, int, np.ndarray], None] = lambda name, number, rewards: None,
) -> dict[str, Found]:
    """What the controller and the control found. Each policy is written as soon as it is known."""
    settings, seed = search.settings, search.job.plan.seed
    proposers: dict[str, Controller | RandomSearch] = {
        "controller": Controller(
            settings.proposal_size, Stream(seed, "search/controller"), settings.lr, settings.entropy
        )
    }
    if settings.control:
        proposers["random"] = RandomSearch(settings.proposal_size, Stream(seed, "search/random"))
    found = {}
    with closing(Events(folder)) as events:
        events.overlays(["reward", "best_reward"])

        def log(name: str, number: int, rewards: np.ndarray) -> None:
            events.scalars({f"reward/{name}": rewards.mean(), f"best_reward/{name}": rewards.max()}, number)
            on_round(name, number, rewards)

        for name, proposer in proposers.items():
            with working(f"Judging {settings.judged:,} proposals ({name})", settings.judged) as advance:
                found[name] = run_rounds(proposer, reward, settings, partial(log, name), advance)
            write_policy(folder / FILES[name], found[name].policy)
    summary = {
        "format": FORMAT,
        "overrides": search.spec.overrides,
        "config": {**search.job.config, "search": asdict(settings)},
        "rewards": {name: {"policy": one.reward, "rounds": one.means} for name, one in found.items()},
    }
    write_json(folder / SUMMARY, summary)
    return found

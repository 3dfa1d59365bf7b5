"""Learns an AutoAugment policy for the data, and writes it as policy.json."""

from pathlib import Path
from typing import TYPE_CHECKING

from regbench.cli.arguments import Parser
from regbench.cli.terminal import command, err, out, plain_table
from regbench.config.catalogue import PACKAGED, Entry
from regbench.config.compose import Composer
from regbench.config.overrides import TEXT_KEY, format_override, parse_overrides
from regbench.config.request import Request, expand
from regbench.errors import BadInput
from regbench.runs.folder import check_free, claim_folder

if TYPE_CHECKING:
    import numpy as np

    from regbench.search.rounds import Found
    from regbench.search.run import Search

EXAMPLES = """examples:
  regbench search
  regbench search dataset=folder dataset.path=DIR
  regbench search search.reward=child model=mlp"""
MOST_ROUNDS_SHOWN = 10


def main(arguments: list[str]) -> int:
    keys = Entry(PACKAGED / "search.yaml").keys
    listed = "\n".join(f"  {f'search.{name}={key.default}':<24}{key.meaning}" for name, key in keys.items())
    parser = Parser("search", __doc__, f"keys, besides those of `regbench train`:\n{listed}\n\n{EXAMPLES}")
    parser.add_overrides()
    options = parser.parse(arguments)
    composer = Composer(options.config_dir, "search")
    for axis in parse_overrides(options.overrides, composer.catalogue.groups, multirun=True):
        if len(axis.values) > 1 and not TEXT_KEY.fullmatch(axis.key):
            raise BadInput(f"{axis.key} has several values, and a search takes one. Run a search for each.")
    request = expand(options.overrides, composer=composer)
    if len(request.runs) > 1:
        raise BadInput(f"These overrides make {len(request.runs)} runs, and a search takes one. Leave out +experiment.")
    if request.folder:
        check_free(request.folder)
    return _search(request)


def _search(request: Request) -> int:
    from regbench.cli.single import announcement, show_where
    from regbench.search.run import prepare_search, reward_for, run_search
    from regbench.sweeps.workers import WorkerLost
    from regbench.training.loop import Diverged

    search = prepare_search(request.runs[0])
    err.print(*search.job.plan.data.notes, announcement(search.job), sep="\n")
    rounds = int(search.settings.rounds)

    def show_round(name: str, number: int, rewards: "np.ndarray") -> None:
        if number % -(-rounds // MOST_ROUNDS_SHOWN) == 0 or number in (1, rounds):
            err.print(f"round {number}/{rounds}: mean reward {rewards.mean():.3f}, best {rewards.max():.3f}")

    try:
        with reward_for(search) as reward:
            folder = claim_folder(request.folder, f"search_{request.label}".removesuffix("_baseline").replace(",", "_"))
            found = run_search(search, reward, folder, show_round)
    except Diverged:
        lower = float(search.job.optimizer.lr) / 10
        err.print(f"Training diverged, so no proposal can be judged. Try optimizer.lr={lower:g}.")
        return 1
    except WorkerLost as error:
        err.print(f"A child could not be trained. {error}")
        return 1
    _show(search, found, folder)
    show_where(folder)
    return 0


def _show(search: "Search", found: "dict[str, Found]", folder: Path) -> None:
    from regbench.search.run import FILES

    out.print("Each image gets one of these at random:")
    for number, words in enumerate(found["controller"].policy.in_words(search.job.plan.data.schema.shape), 1):
        out.print(f"{number:>4}. {words}")
    table = plain_table(["reward"], ["first round", "last round", "chosen"])
    for name, one in found.items():
        table.add_row(name, *(f"{value:.3f}" for value in (one.means[0], one.means[-1], one.reward)))
    out.print("", table, "")
    if search.settings.reward == "cheap" and found["controller"].reward <= 0:
        out.print("Doing nothing has a reward of 0, so the search found nothing better than that.")
    own = [item for item in search.spec.overrides if not item.startswith(("search.", "seed=", "name="))]
    key, path = "reg.autoaugment.policy", str(folder / FILES["controller"])
    policy = format_override(key, path) if "," in path else f"{key}={path}"  # in a sweep, a bare comma splits it
    out.print(f"Use it:  {command('regbench', 'train', *own, '+reg=autoaugment', policy)}")
    out.print(f"Test it: {command('regbench', 'train', '-m', *own, '+reg=none,autoaugment', policy, 'seed=0,1,2,3,4')}")

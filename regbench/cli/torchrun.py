"""A command that torchrun has started in several processes."""

import os
from collections.abc import Callable
from contextlib import suppress

from regbench.errors import BadInput, Unfinished
from regbench.progress import Screen, show_on


def is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def refuse_under_torchrun(what: str) -> None:
    if is_under_torchrun():
        raise BadInput(
            f"torchrun is for training or resuming a single run, and not for {what}. Leave it out. "
            "A study uses every GPU by itself, and a cluster with hydra/launcher=submitit_slurm."
        )


def lead_or_follow(name: str, command: Callable[[], int]) -> int:
    """Runs the command in the first process, and makes each other process help it to train."""
    from regbench.runs import team

    team.join()
    if int(os.environ["RANK"]):
        show_on(Screen())
        team.follow()
        return 0
    try:
        if name not in ("train", "resume"):
            refuse_under_torchrun(f"`regbench {name}`")
        return command()
    finally:
        with suppress(Unfinished):  # they may have been stopped already
            team.dismiss()

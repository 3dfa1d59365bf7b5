"""Training for a search: it writes no run folder, and never scores the test split."""

from collections.abc import Mapping

from regbench.models.network import Network
from regbench.progress import Advance
from regbench.training.figures import of_split
from regbench.training.job import Job
from regbench.training.loop import train
from regbench.training.state import State


def train_blind(job: Job, advance: Advance = lambda epochs: None) -> tuple[Network, Mapping[str, float]]:
    """The selected model and its dev figures."""
    state = State(job)
    del state.scorer.splits["test"]
    for _ in train(state):
        advance(1)
    model, figures, _ = state.selected()
    return model, of_split(figures, "dev")

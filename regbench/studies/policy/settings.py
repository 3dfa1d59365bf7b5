"""The keys under `search`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from regbench.errors import BadInput
from regbench.settings import Auto, NonNegative, Range

MOST_PROPOSALS = 1_000_000


@dataclass
class Settings:
    reward: Literal["cheap", "child"]
    rounds: Annotated[int, Range(1)] | Auto
    proposals: Annotated[int, Range(2, 4096)] | Auto
    sub_policies: Annotated[int, Range(1, 1000)]
    control: bool
    lr: Annotated[float, Range(0, 1, open_low=True)]
    entropy: NonNegative
    images: Annotated[int, Range(8, 16384)]
    caution: NonNegative

    def __post_init__(self) -> None:
        rounds, proposals = (30, 32) if self.reward == "cheap" else (8, 8)
        self.rounds = rounds if self.rounds == "auto" else self.rounds
        self.proposals = proposals if self.proposals == "auto" else self.proposals
        budget = f"search.rounds={self.rounds} and search.proposals={self.proposals}"
        if self.rounds * self.proposals > MOST_PROPOSALS:
            raise BadInput(f"{budget} make more than the limit of {MOST_PROPOSALS:,} proposals.")

    @property
    def proposal_size(self) -> int:
        """Returns how many sub-policies make one proposal.

        A child trains with up to five, as published. The cheap reward can afford to judge each alone.
        """
        return min(5, self.sub_policies) if self.reward == "child" else 1

    @property
    def kept(self) -> int:
        """Returns how many proposals make up the policy."""
        return -(-self.sub_policies // self.proposal_size)

    @property
    def judged(self) -> int:
        """Returns how many proposals are judged in all.

        The finalists, twice as many as are kept, are judged a second time so that luck counts for less.
        """
        return int(self.rounds) * int(self.proposals) + self.finalists

    @property
    def finalists(self) -> int:
        return min(2 * self.kept, int(self.rounds) * int(self.proposals))

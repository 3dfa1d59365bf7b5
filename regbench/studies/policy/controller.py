"""What proposes sub-policies: a recurrent network that learns from their rewards, or plain chance."""

from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor, nn

from regbench.augment.operations import OPERATIONS, WITHOUT_MAGNITUDE
from regbench.augment.policy import SCALE, Step
from regbench.randomness import Stream

SubPolicy = tuple[Step, ...]
Proposal = tuple[SubPolicy, ...]

SEARCHED = OPERATIONS[1:]
PROBABILITIES = [tenths / 10 for tenths in range(11)]
OPTIONS = (len(SEARCHED), len(PROBABILITIES), SCALE.bins)  # a step is three decisions
STEPS = 2
HIDDEN = 100
CLIP = 0.2
PASSES = 4


def decode(decisions: np.ndarray) -> list[Proposal]:
    """Turns each row of decisions into a proposal."""

    def step(operation: int, probability: int, magnitude: int) -> Step:
        name = SEARCHED[operation]
        return Step(name, PROBABILITIES[probability], None if name in WITHOUT_MAGNITUDE else magnitude)

    nested = decisions.reshape(len(decisions), -1, STEPS, len(OPTIONS)).tolist()
    return [tuple(tuple(step(*three) for three in steps) for steps in proposal) for proposal in nested]


class RandomSearch:
    """A proposer that draws every option with equal chance, whatever the rewards."""

    def __init__(self, sub_policies: int, rng: Stream) -> None:
        self.options, self.rng = np.tile(OPTIONS, STEPS * sub_policies), rng

    def propose(self, count: int) -> np.ndarray:
        return self.rng.host.integers(self.options, size=(count, len(self.options)))

    def learn(self, decisions: np.ndarray, rewards: np.ndarray) -> None:
        pass


class Controller(nn.Module):
    """An LSTM that makes each decision knowing those before it, trained by proximal policy optimization."""

    def __init__(self, sub_policies: int, rng: Stream, lr: float, entropy: float) -> None:
        super().__init__()
        self.length, self.rng, self.entropy = len(OPTIONS) * STEPS * sub_policies, rng, entropy
        self.cell = nn.LSTMCell(HIDDEN, HIDDEN)
        self.embeddings = nn.ModuleList(nn.Embedding(options, HIDDEN) for options in OPTIONS)
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, options) for options in OPTIONS)
        for weights in self.cell.parameters():
            nn.init.uniform_(weights, -0.1, 0.1, rng.generator)
        for weights in self.embeddings.parameters():
            nn.init.normal_(weights, generator=rng.generator)
        for weights in self.heads.parameters():
            nn.init.zeros_(weights)  # it starts as random search
        self.optimizer = torch.optim.Adam(self.parameters(), lr)

    def forward(self, count: int, given: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Returns decisions, drawn unless they are given, with each one's log-probability and its draw's entropy."""
        previous, state, columns = torch.zeros(count, HIDDEN), None, []
        for place, (head, embedding) in enumerate(
            islice(cycle(zip(self.heads, self.embeddings, strict=True)), self.length)
        ):
            state = self.cell(previous, state)
            logs = head(state[0]).log_softmax(1)
            decision = logs.exp().multinomial(1, generator=self.rng.generator) if given is None else given[:, [place]]
            columns.append((decision, logs.gather(1, decision), -(logs.exp() * logs).sum(1, keepdim=True)))
            previous = embedding(decision[:, 0])
        decisions, chosen_logs, entropies = (torch.cat(column, 1) for column in zip(*columns, strict=True))
        return decisions, chosen_logs, entropies

    @torch.no_grad()
    def propose(self, count: int) -> np.ndarray:
        return self(count)[0].numpy()

    def learn(self, decisions: np.ndarray, rewards: np.ndarray) -> None:
        # It learns from ranks, since a few ruinous proposals would otherwise drown the differences among the good ones.
        beaten = np.sign(rewards[:, None] - rewards).mean(1, keepdims=True)
        advantages, given, before = torch.from_numpy(beaten).float(), torch.from_numpy(decisions), None
        for _ in range(PASSES):
            _, logs, entropies = self(len(given), given)
            before = logs.detach() if before is None else before
            ratios = (logs - before).exp()
            gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
            self.optimizer.zero_grad()
            (-gains - self.entropy * entropies).mean().backward()
            self.optimizer.step()

"""Deals the rows of a batch to several layers in turn, as cards are dealt, so that one operation computes them all."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.models.shares import rows_before


def deal(rows: Tensor, hands: int) -> Tensor:
    """Deals (rows, features) out in turn, into (hands, rows of each, features).

    Rows of zeros fill up the last round.
    """
    if served := rows_before(rows.shape[0]) % hands:  # another process has the start of this round
        rows = F.pad(rows, (0, 0, served, 0))
    if missing := -rows.shape[0] % hands:
        rows = F.pad(rows, (0, 0, 0, missing))
    return rows.unflatten(0, (-1, hands)).transpose(0, 1)


def collect(dealt: Tensor, rows: int) -> Tensor:
    """Undoes `deal`, and returns the rows in their first order."""
    served = rows_before(rows) % dealt.shape[0]
    return dealt.transpose(0, 1).flatten(0, 1)[served : served + rows]


class DealtLinear(nn.Linear):
    """Several linear layers that take the rows in turn. Its weight has a row for each unit of each."""

    def __init__(self, inputs: int, outputs: int, hands: int) -> None:
        super().__init__(inputs, hands * outputs)
        self.hands = hands

    def forward(self, input: Tensor) -> Tensor:
        if self.hands == 1:
            return super().forward(input)
        dealt, weights = deal(input, self.hands), self.weight.unflatten(0, (self.hands, -1)).mT
        if self.bias is None:
            return collect(dealt @ weights, input.shape[0])
        return collect(torch.baddbmm(self.bias.view(self.hands, 1, -1), dealt, weights), input.shape[0])

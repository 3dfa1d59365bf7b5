"""Dropping hidden units and residual branches."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from regbench.models.adapted import Adapted
from regbench.models.network import HiddenUnits, InnerDropout, ResidualBranch
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Plan, Regularizer
from regbench.settings import ShareBelowOne


@dataclass
class Dropout(Regularizer):
    """Zeroes each hidden unit with probability p and scales up the rest (Srivastava et al., 2014)."""

    switchable = True
    p: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        _refuse_recomputing(self, plan)
        if not any(isinstance(module, HiddenUnits | InnerDropout) for module in plan.model.modules()):
            raise self.refuse("this model has no hidden units to drop. Use model=mlp, or +reg=noise on the inputs")

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        # 16 random bits a unit set p to within 1 in 65,536, at a fraction of the cost of a Bernoulli draw.
        dropped = min(round(self.p * 2**16), 2**16 - 1)
        threshold, scale = dropped - 2**15, 2**16 / (2**16 - dropped)

        def drop(x: Tensor) -> Tensor:
            if not self.acting:
                return x
            mask = torch.empty_like(x, requires_grad=False)
            torch.ge(rng.int16(x.numel()).as_strided(mask.shape, mask.stride()), threshold, out=mask)
            return x * mask.mul_(scale)

        def choose_rate() -> float:
            if not self.acting:
                return 0.0
            if plan.device.type != "cpu":
                # torch draws these masks itself. cuDNN keeps a generator of its own, which only a new seed rewinds.
                torch.manual_seed(int(rng.host.integers(2**63)))
            return self.p

        for module in model.modules():
            if isinstance(module, HiddenUnits):
                module.attach(drop)
            elif isinstance(module, InnerDropout):
                module.choose_rate = choose_rate


@dataclass
class StochasticDepth(Regularizer):
    """Drops the branch of block l of L with probability p·l/L, for each example (Huang et al., 2016)."""

    switchable = True
    p: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        _refuse_recomputing(self, plan)
        if not _branches(plan.model):
            raise self.refuse("this model has no residual blocks. Use model=resnet18, preact_resnet18, wrn or vit")

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        branches = _branches(model)
        blocks = max(branch.block for branch in branches)
        for branch in branches:
            branch.attach(partial(self._drop_examples, self.p * branch.block / blocks, rng))

    def _drop_examples(self, p: float, rng: Stream, x: Tensor) -> Tensor:
        if not self.acting:
            return x
        survives = rng.host.random((len(x), *[1] * (x.ndim - 1))) >= p
        return x * rng.put(survives / (1 - p), x.dtype)


def _refuse_recomputing(regularizer: Regularizer, plan: Plan) -> None:
    if isinstance(plan.model.body, Adapted) and plan.model.body.recomputes:
        raise regularizer.refuse(
            "this model uses torch.utils.checkpoint, whose second pass would draw other masks. Switch that off"
        )


def _branches(model: nn.Module) -> list[ResidualBranch]:
    return [module for module in model.modules() if isinstance(module, ResidualBranch)]

"""Dropping hidden units, blocks of feature maps, and residual branches."""

import math
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch import Tensor, nn

from regbench.models.adapted import Adapted
from regbench.models.network import HiddenLayer, HiddenUnits, InnerDropout, Network, ResidualBranch
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Count, ShareBelowOne


@dataclass
class Dropout(Regularizer):
    """Zeroes each hidden unit with probability p and scales up the rest (Srivastava et al., 2014)."""

    switchable = varies_passes = True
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
class DropBlock(Regularizer):
    """Zeroes blocks that cover a share p of each feature map, and scales up the rest (Ghiasi et al., 2018)."""

    switchable = varies_passes = True
    p: ShareBelowOne
    size: Count

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        if not _feature_maps(plan.model):
            raise self.refuse(
                "this model has no feature map between its layers. Use +reg=dropout, or model=cnn on images"
            )

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        for layer in _feature_maps(plan.model):
            layer.attach(self._drop_blocks)

    def _drop_blocks(self, x: Tensor) -> Tensor:
        if not self.acting:
            return x
        count, channels, *sides = x.shape
        block = [min(self.size, side) for side in sides]
        # Blocks may hang over the edges, so that every position is as likely to be covered.
        starts = [side + length - 1 for side, length in zip(sides, block, strict=True)]
        kept = torch.ones(count, *starts, channels, dtype=torch.bool, device=x.device)
        # Blocks that fall at random overlap, and leave exp(−their total area) of the map uncovered.
        blocks = self.rng.host.poisson(-math.log1p(-self.p) * kept.numel() / math.prod(block))
        kept.view(-1).index_fill_(0, self.rng.put(self.rng.host.integers(kept.numel(), size=blocks)), False)
        for axis, (side, length) in enumerate(zip(sides, block, strict=True), start=1):
            kept = reduce(torch.bitwise_and, [kept.narrow(axis, shift, side) for shift in range(length)])
        scale = kept.numel() / kept.count_nonzero().clamp_(min=1)
        return x * kept.movedim(-1, 1).to(x.dtype).mul_(scale)


@dataclass
class StochasticDepth(Regularizer):
    """Drops the branch of block l of L with probability p·l/L, for each example (Huang et al., 2016)."""

    switchable = varies_passes = True
    p: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        _refuse_recomputing(self, plan)
        if not _branches(plan.model):
            raise self.refuse("this model has no residual blocks. Use model=resnet18, wrn, vit or transformer")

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


def _feature_maps(model: Network) -> list[HiddenLayer]:
    return [layer for layer in model.hidden_layers if layer.carries == "feature_map"]

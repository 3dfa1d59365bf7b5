"""Fits a model that we did not write to the data, and opens it to `norm=` and the regularizers.

Sites are attached by hooks, so the model keeps its own structure, and the names of its weights.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models import swaps
from regbench.models.network import HiddenUnits, ResidualBranch, Site
from regbench.models.norms import Norm, OwnNorm
from regbench.models.tracing import Trace, trace

DROPOUT = nn.modules.dropout._DropoutNd
# Where torch, torchvision and timm keep a chance of dropping something, by the end of the class's name.
DROP_RATES = {"StochasticDepth": "p", "DropPath": "drop_prob", "DropBlock2d": "drop_prob", "Attention": "dropout"}


class Adapted(nn.Module):
    def __init__(self, model: nn.Module, name: str, entrance: nn.Module | None = None, advice: str = "") -> None:
        """`entrance` turns standardized inputs into the model's. `advice` ends the message if it cannot take them."""
        super().__init__()
        self.entrance, self.model, self.sites = entrance or nn.Identity(), model, nn.ModuleList()
        self.name, self.advice = name, advice
        self.keeps_statistics, self.gain = False, 1.0
        self.memory_format = torch.channels_last
        self.heads: list[nn.Module] = []
        self.notes: list[str] = []

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.entrance(inputs)
        outputs = self.model(inputs if self.memory_format == torch.channels_last else inputs.contiguous())
        outputs = outputs if self.gain == 1 else outputs * self.gain
        return outputs.unsqueeze(1) if isinstance(outputs, Tensor) and outputs.ndim == 1 else outputs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.model.modules() if self.keeps_statistics else ():
            if isinstance(module, swaps.RUNNING_NORMS):
                module.eval()
        return self

    def fit(self, schema: Schema, norm: Norm, freeze: bool, new_head: bool, heads: Sequence[nn.Module] = ()) -> Self:
        """The head is replaced if `new_head` or if its size is wrong. `heads` go on learning under `freeze` too."""
        traced = self._trace(schema)
        layers = [call for call in traced.layers(*swaps.HEAD_LAYERS) if call.module is not self.model]
        if layers and (new_head or traced.outputs.shape[1] != schema.outputs):
            swaps.swap(self, layers[-1].module, swaps.fresh_head(layers[-1].module, schema.outputs))
            if not new_head:
                self.notes.append(f"The last layer of {self.name} was replaced by one with {schema.outputs} output(s).")
        if not isinstance(norm, OwnNorm):
            if freeze:
                raise BadInput("norm= cannot change a backbone that model.freeze=true holds still. Leave one out.")
            swaps.swap_norms(self, traced, norm, self.name)
            self.advice = "Leave norm= out."
        self._choose_memory_format(schema)
        traced = self._trace(schema)
        self._check_outputs(traced.outputs, schema)
        last = [call.module for call in traced.layers(*swaps.HEAD_LAYERS)[-1:]]
        self._open_sites(traced, last)
        swaps.drop_idle_strides(traced)
        self.heads = list(dict.fromkeys([*heads, *last]))
        if freeze:
            self.keeps_statistics = True
            self.requires_grad_(False)
            for head in self.heads:
                head.requires_grad_(True)
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise BadInput(f"{self.name} has no weights to learn.")
        for call in () if self.keeps_statistics else traced.layers(nn.modules.batchnorm._BatchNorm):
            call.module.single_position = max(call.shape[2:], default=1) == 1  # type: ignore[assignment]
        return self.train()

    def quicken_head(self, gain: float) -> None:
        """The same function from smaller weights, which SGD then moves gain² times as fast, and Adam gain times."""
        self.gain = gain
        for head in self.heads:
            for parameter in head.parameters(recurse=False):
                parameter.detach().div_(gain)

    def _trace(self, schema: Schema) -> Trace:
        with refusing(f"{self.name} fails on inputs of shape (batch, {str(list(schema.shape))[1:-1]})", self.advice):
            traced = trace(self, schema.shape)
        outputs = traced.outputs
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != len(traced.inputs):
            gives = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
            raise BadInput(f"{self.name} returns {gives} for 2 examples. It must return one tensor, (batch, outputs).")
        return traced

    def _check_outputs(self, outputs: Tensor, schema: Schema) -> None:
        if outputs.shape[1] != schema.outputs:
            raise BadInput(f"{self.name} has {outputs.shape[1]} outputs, and this data set needs {schema.outputs}.")
        if outputs.grad_fn is None:
            raise BadInput(f"{self.name} cannot be trained: no gradient flows from its outputs.")
        if schema.classes and (last := outputs.grad_fn.name()).startswith(("Softmax", "Sigmoid")):
            raise BadInput(f"{self.name} ends in a {last[:7].lower()}, and the loss takes logits. Remove that step.")

    def _choose_memory_format(self, schema: Schema) -> None:
        """Channels-last is faster, but the common `x.view(len(x), -1)` fails on it."""
        inputs = torch.zeros(2, *schema.shape)
        try:
            with torch.no_grad():
                self.to(memory_format=torch.channels_last).eval()(
                    inputs.contiguous(memory_format=torch.channels_last) if inputs.ndim == 4 else inputs
                )
        except Exception:  # any other fault shows again in the trace that follows
            self.memory_format = torch.contiguous_format
            for module in self.to(memory_format=self.memory_format).modules():
                if isinstance(module, swaps.SwappedNorm):
                    module.contiguous = True

    def _open_sites(self, traced: Trace, head: list[nn.Module]) -> None:
        if _switch_off_dropping(self.model):
            self.notes.append(
                f"The dropout or drop-path built into {self.name} is off. +reg=dropout and +reg=stochastic_depth act."
            )
        if not traced.layers(HiddenUnits):
            for call in (dropouts := traced.layers(DROPOUT)):
                call.module.register_forward_hook(partial(_after, self._site(HiddenUnits())))
            has_hidden_layer = sum(bool(call.module._parameters) for call in traced.layers(nn.Module)) > 1
            for layer in head if has_hidden_layer and not dropouts else ():
                layer.register_forward_pre_hook(partial(_before, self._site(HiddenUnits())))
        if not traced.layers(ResidualBranch):
            blocks: dict[str, int] = {}
            for call in traced.residual_branches():
                # Two branches of one parent are a transformer's block, unless the parent is the whole model.
                parent = call.path.rpartition(".")[0]
                number = blocks.setdefault(parent if "." in parent else call.path, len(blocks) + 1)
                call.module.register_forward_hook(partial(_after, self._site(ResidualBranch(number))))

    def _site(self, site: Site) -> Site:
        self.sites.append(site)
        return site


@contextmanager
def refusing(what: str, advice: str = "") -> Iterator[None]:
    """Other people's code may raise anything."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), "").rstrip(".")
        raise BadInput(f"{what}: {type(error).__name__}: {cause}. {advice}".strip()) from error


def _switch_off_dropping(model: nn.Module) -> bool:
    """Whether any was on."""
    was_on = False
    for module in model.modules():
        names = [name for ending, name in DROP_RATES.items() if type(module).__name__.endswith(ending)]
        for name in ["p"] if isinstance(module, DROPOUT) else [*names, "drop_rate"]:
            if isinstance(rate := getattr(module, name, None), float) and rate:
                setattr(module, name, 0.0)
                was_on = True
    return was_on


def _after(site: Site, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return site(output)


def _before(site: Site, module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return site(inputs[0]), *inputs[1:]

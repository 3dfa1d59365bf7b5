"""Fits a model that we did not write to the data, and opens it to `norm=` and the regularizers."""

import re
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput, refusing
from regbench.models import dropping, structure, swaps
from regbench.models.network import HiddenLayer, HiddenUnits, ResidualBranch
from regbench.models.norms import Norm, OwnNorm
from regbench.models.openings import Openings
from regbench.models.tracing import EXAMPLES, Operation, Trace, trace, undone_after

# The operations, by the names that autograd gives them, after which probabilities are still probabilities.
KEEPS_PROBABILITIES = re.compile(
    "(Unsafe)?View|Reshape|Squeeze|Unsqueeze|Permute|Transpose|TB|Select|Slice|Clone|ToCopy"
)


class Adapted(nn.Module):
    def __init__(self, model: nn.Module, name: str, entrance: nn.Module | None = None, advice: str = "") -> None:
        """Wraps `model`, with an `entrance` that turns standardized inputs into those that it takes.

        `advice` ends the error message if the model fails on them.
        """
        super().__init__()
        self.openings, self.entrance, self.model = Openings(), entrance or nn.Identity(), model
        self.name, self.advice = name, advice
        self.gain = 1.0
        self.ignores_padding = False
        self.memory_format = torch.channels_last
        self.recomputes = False  # true if the model runs parts of its forward pass again in the backward pass
        self.frozen_norms: list[nn.Module] = []  # norms that keep their statistics fixed, in training too
        self.unreached: set[nn.Parameter] = set()  # parameters that got no gradient in the rehearsal
        self.heads: list[nn.Module] = []
        self.new_heads: list[nn.Module] = []
        self.is_random = False  # true if the model draws random numbers of its own in training
        self.notes: list[str] = []

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.entrance(inputs)
        with self.openings.watching(Adapted.forward.__code__):
            outputs = self.model(inputs if self.memory_format == torch.channels_last else inputs.contiguous())
        outputs = outputs if self.gain == 1 else outputs * self.gain
        return outputs.unsqueeze(1) if isinstance(outputs, Tensor) and outputs.ndim == 1 else outputs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self.frozen_norms:
            norm.eval()
        return self

    def freeze_statistics(self) -> None:
        self.frozen_norms = [module for module in self.model.modules() if isinstance(module, swaps.RUNNING_NORMS)]

    def fit(self, schema: Schema, norm: Norm, freeze: bool, new_head: bool, heads: Sequence[nn.Module] = ()) -> Self:
        """Fits the model's head and norms to the run, and opens its sites for the regularizers.

        The head is replaced if `new_head` or if its size is wrong. `heads` go on learning under `freeze` too.
        """
        if any(isinstance(module, torch.jit.ScriptModule) for module in self.model.modules()):
            raise BadInput(f"TorchScript hides the layers of {self.name}. Leave out torch.jit.script and trace.")
        swaps.unshare_buffers(self.model)
        left_in_eval = [module for module in self.model.modules() if self.model.training and not module.training]
        traced = self._trace(schema)
        self.frozen_norms += _frozen_by_author(traced, left_in_eval)
        self.given_outputs = traced.outputs.shape[1]
        if new_head or self.given_outputs != schema.outputs:
            self._replace_head(traced, schema.outputs, expected=new_head)
        if not isinstance(norm, OwnNorm):
            self._replace_norms(traced, norm, freeze)
        self._choose_memory_format(schema)

        traced = self._trace(schema)
        self._check_outputs(traced.outputs, schema)
        swaps.drop_idle_strides(traced)
        head = self._head(traced)
        self.heads = list(dict.fromkeys([*heads, head] if head else heads))
        self.new_heads = self.heads if heads or new_head or self.given_outputs != schema.outputs else []
        if freeze:
            self._freeze_all_but_heads()
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise BadInput(f"{self.name} has no weights to learn.")
        for call in traced.layers(nn.modules.batchnorm._BatchNorm):
            if call.module not in self.frozen_norms:
                call.module.single_position = max(call.shape[2:], default=1) == 1  # type: ignore[assignment]
        self._open_sites(schema, traced, head)
        return self.train()

    def check_backward(self, schema: Schema) -> None:
        """Takes the gradient once, so that a model which cannot train is refused now."""
        for path, parameter in self.model.named_parameters():
            if nn.parameter.is_lazy(parameter):
                raise BadInput(f"{self.name} never uses its lazy {path}, so that has no size. Remove that layer.")
        with undone_after(self), refusing(f"{self.name} cannot be trained"):
            with torch.inference_mode(False), torch.enable_grad():
                random_state = torch.get_rng_state()
                outputs = self(torch.zeros(EXAMPLES, *schema.shape, requires_grad=True).clone())
                is_random = not torch.equal(random_state, torch.get_rng_state())
                outputs.sum().backward()
            gradients = [parameter.grad for parameter in self.parameters() if parameter.grad is not None]
            unreached = {parameter for parameter in self.parameters() if parameter.grad is None}
            self.zero_grad()
        self.unreached, self.is_random = unreached, is_random
        if not gradients:
            raise BadInput(f"{self.name} cannot be trained: no gradient flows from its outputs to its weights.")
        if any(gradient.is_sparse for gradient in gradients):
            raise BadInput(f"{self.name} has sparse gradients, which the optimizers do not take. Set sparse=False.")
        if is_random:
            self.notes.append(f"{self.name} draws random numbers of its own in training, in the baseline too.")

    def quicken_head(self, gain: float) -> None:
        """Makes the heads learn faster, by dividing their weights by `gain` and multiplying the outputs by it.

        The function stays the same, but SGD then moves it gain² times as fast, and Adam gain times.
        """
        self.gain = gain
        for head in self.heads:
            for parameter in head.parameters(recurse=False):
                parameter.detach().div_(gain)

    def _trace(self, schema: Schema, training: bool = False) -> Trace:
        when = " in training" if training else ""
        shape = ", ".join(map(str, schema.shape))
        with refusing(f"{self.name} fails{when} on inputs of shape (batch, {shape})", self.advice):
            traced = trace(self, schema.shape, training)
        outputs = traced.outputs
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != EXAMPLES:
            gives = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
            raise BadInput(
                f"{self.name} returns {gives} for {EXAMPLES} examples{when}. "
                "It must return one tensor, (batch, outputs)."
            )
        return traced

    def _check_outputs(self, outputs: Tensor, schema: Schema) -> None:
        if outputs.shape[1] != schema.outputs:
            raise BadInput(f"{self.name} has {outputs.shape[1]} outputs, and this data set needs {schema.outputs}.")
        if outputs.grad_fn is None:
            raise BadInput(f"{self.name} cannot be trained: no gradient flows from its outputs.")
        last = outputs.grad_fn
        while KEEPS_PROBABILITIES.match(last.name()) and (earlier := last.next_functions[0][0]):
            last = earlier
        for step in "Softmax", "Sigmoid":
            if schema.task != "regression" and last.name().startswith(step):
                raise BadInput(f"{self.name} ends in a {step.lower()}, and the loss takes logits. Remove that step.")

    def _head(self, traced: Trace) -> nn.Module | None:
        last = structure.last_layer(traced)
        return last if isinstance(last, swaps.HEAD_LAYERS) else None

    def _replace_head(self, traced: Trace, outputs: int, expected: bool) -> None:
        head = self._head(traced)
        if head is None or head is self.model:
            return
        swaps.swap(self, head, swaps.fresh_head(head, outputs))
        if not expected:
            self.notes.append(
                f"{self.name} has {traced.outputs.shape[1]} output(s) and the data needs {outputs}, "
                "so its last layer was replaced by a new one."
            )

    def _replace_norms(self, traced: Trace, norm: Norm, freeze: bool) -> None:
        if freeze:
            raise BadInput("norm= cannot change a backbone that model.freeze=true holds still. Leave one out.")
        if self.frozen_norms:
            raise BadInput(f"norm= cannot change the norms that {self.name} keeps frozen. Leave norm= out.")
        swaps.swap_norms(self, traced, norm, self.name)
        self.advice = "Leave norm= out."
        if kept := swaps.norms_called_as_functions(traced):
            self.notes.append(f"norm= replaces torch's norm layers. {self.name} still calls {', '.join(kept)} itself.")

    def _freeze_all_but_heads(self) -> None:
        if not self.heads:
            raise BadInput(f"model.freeze=true trains the last layer, and in {self.name} that is no Linear or Conv.")
        self.freeze_statistics()
        self.requires_grad_(False)
        for head in self.heads:
            head.requires_grad_(True)

    def _choose_memory_format(self, schema: Schema) -> None:
        """Uses the faster channels-last layout, unless the model fails on it, as `x.view(len(x), -1)` does."""
        inputs = torch.zeros(EXAMPLES, *schema.shape)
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

    def _open_sites(self, schema: Schema, scoring: Trace, head: nn.Module | None) -> None:
        as_written = self._trace(schema, training=True)
        self._check_outputs(as_written.outputs, schema)
        calls = dropping.dropout_calls(as_written) + dropping.dropout_calls(scoring)
        self.recomputes = any(map(_is_recomputed, as_written.operations))
        if any(map(_is_recomputed, calls)):
            raise BadInput(f"{self.name} calls dropout under torch.utils.checkpoint. Use an nn.Dropout layer there.")
        dropping.take_over_dropout(self.openings, as_written, calls)
        self.openings.drops_when_scoring = scoring.is_random
        if dropping.switch_off_dropping(self.model, calls):
            self.notes.append(
                f"The dropout or drop-path built into {self.name} is off. +reg=dropout and +reg=stochastic_depth act."
            )
        if self.recomputes:
            return

        # A model that skips layers at random shows them all only now.
        traced = self._trace(schema, training=True) if as_written.is_random else as_written
        hidden = structure.hidden_layers(traced)
        if not traced.layers(HiddenLayer):
            for place, carries in hidden:
                self.openings.open(place, HiddenLayer(carries))
        if not traced.layers(ResidualBranch):
            branches = structure.residual_branches(traced)
            for place, number in zip(branches, structure.block_numbers(self, branches), strict=True):
                self.openings.open(place, ResidualBranch(number))
        if not any(isinstance(module, HiddenUnits) for module in self.modules()):
            if head and (traced.values[-1].layers > 1 or head in _with_parameters(traced)[1:]):
                self.openings.open_before(head, HiddenUnits())
            elif hidden:
                self.openings.open(hidden[-1][0], HiddenUnits())


def _frozen_by_author(traced: Trace, left_in_eval: list[nn.Module]) -> list[nn.Module]:
    """Returns the norms that were put in eval mode, or whose weights are frozen along with the previous layer's."""
    frozen = list(left_in_eval)
    before: list[nn.Parameter] = []
    for layer in _with_parameters(traced):
        own = list(layer.parameters(recurse=False))
        if not any(parameter.requires_grad for parameter in (*before, *own)):
            frozen.append(layer)
        before = own
    return [layer for layer in frozen if isinstance(layer, swaps.RUNNING_NORMS) and layer.track_running_stats]


def _with_parameters(traced: Trace) -> list[nn.Module]:
    return [call.module for call in traced.layers(nn.Module) if list(call.module.parameters(recurse=False))]


def _is_recomputed(operation: Operation) -> bool:
    return any(line.module == "torch.utils.checkpoint" for line in operation.address.callers)

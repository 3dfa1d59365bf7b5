"""Works out what each parameter of a model is for, from the layer that holds it or else from how it is used."""

import math
from collections import defaultdict
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from regbench.models.tracing import LOOKUPS, PRODUCTS, WHOLE_LAYERS, Operation, tensors_in, trace

Role = Literal["weights", "biases", "norms"]

NORM_LAYERS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
# The weights of COLUMN_LAYERS have a column for each unit, and those of ROW_LAYERS have a row.
COLUMN_LAYERS = (nn.modules.conv._ConvTransposeNd, nn.Embedding, nn.EmbeddingBag)
ROW_LAYERS = (nn.Linear, nn.Bilinear, nn.modules.conv._ConvNd, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)
# torch's older weight_norm, spectral_norm and pruning compute a layer's `weight` from parameters with these endings.
COMPUTED_FROM = ("_g", "_v", "_orig")
STATISTICS = ("mean", "var", "std", "norm")  # words in the names of the torch functions that a norm layer calls


class Use(NamedTuple):
    role: Role
    # For weights, the axes that count their units, or None if unknown. The others run over a unit's incoming weights.
    unit_axes: tuple[int, ...] | None = None


class Held(NamedTuple):
    """A tensor as its layer uses it. Under a parametrization it is computed from the parameters."""

    path: str
    layer: nn.Module
    name: str
    parameters: list[Tensor]
    is_computed: bool

    @property
    def own_path(self) -> str:
        """The tensor's path as the model's author would write it, without our wrappers."""
        return self.path.removeprefix("body.").removeprefix("model.")


def parameters_by_role(model: nn.Module) -> dict[str, list[Tensor]]:
    """Sorts learned parameters into `weights` (matrices, kernels), `norms` (scales, shifts) and `biases` (others)."""
    role_of: dict[Tensor, Role] = {}
    for held in held_tensors(model):
        for parameter in held.parameters:
            role_of.setdefault(parameter, use_of(held).role)
    roles: dict[str, list[Tensor]] = {"weights": [], "biases": [], "norms": []}
    for parameter in model.parameters():
        if parameter.requires_grad:
            roles[role_of[parameter]].append(parameter)
    return roles


def held_tensors(model: nn.Module) -> list[Held]:
    found: dict[str, Held] = {}
    for module_path, module in model.named_modules():
        for stored_name, parameter in module.named_parameters(recurse=False):
            layer, layer_path, name = module, module_path, stored_name
            if isinstance(module, ParametrizationList):
                layer_path, _, name = f".{module_path}".rpartition(".parametrizations.")
                layer = model.get_submodule(layer_path := layer_path.removeprefix("."))
            elif name.endswith(COMPUTED_FROM) and isinstance(vars(module).get(name.rpartition("_")[0]), Tensor):
                name = name.rpartition("_")[0]
            path = f"{layer_path}.{name}"
            found.setdefault(path, Held(path, layer, name, [], name != stored_name)).parameters.append(parameter)
    return list(found.values())


def use_of(held: Held) -> Use:
    if use := _known_use(held):
        return use
    if any(map(_is_matrix, held.parameters)):
        return Use("weights", (0,))
    return Use("norms" if _has_scale(held.layer) else "biases")


def observe_uses(model: nn.Module, shape: tuple[int, ...]) -> None:
    """Watches what the model does with parameters that no layer of torch's explains, and notes that on their layers."""
    unexplained = [held for held in held_tensors(model) if not _known_use(held) and held.parameters[-1].requires_grad]
    if not unexplained:
        return
    operations = [operation for operation in trace(model, shape, training=True).operations if operation.sources]
    using: defaultdict[Tensor, list[Operation]] = defaultdict(list)
    for operation in operations:
        for parameter in operation.parameters:
            using[parameter].append(operation)
    normalizing = {operation.layer for operation in operations if set(operation.name.split("_")) & set(STATISTICS)}
    normalizing -= {operation.layer for operation in operations if operation.applies_weights}

    for held in unexplained:
        parameter = held.parameters[-1]  # of weight_norm's two, the direction
        if not using[parameter]:
            continue
        use = next(filter(None, (_as_weights(operation, parameter) for operation in using[parameter])), None)
        if not use and (_has_scale(held.layer) or (held.layer in normalizing and not list(held.layer.children()))):
            use = Use("norms")
        elif not use and _is_matrix(parameter) and any("mul" in operation.name for operation in using[parameter]):
            use = Use("weights")
        vars(held.layer).setdefault("parameter_uses", {})[held.name] = use or Use("biases")


def _known_use(held: Held) -> Use | None:
    if held.name in (noted := getattr(held.layer, "parameter_uses", {})):
        return noted[held.name]
    if isinstance(held.layer, NORM_LAYERS):
        return Use("norms")
    if isinstance(held.layer, COLUMN_LAYERS + ROW_LAYERS):  # torch's own names can be relied on
        if "weight" in held.name:
            return Use("weights", (1,) if isinstance(held.layer, COLUMN_LAYERS) else (0,))
        if "bias" in held.name:
            return Use("biases")
    return None


def _is_matrix(parameter: Tensor) -> bool:
    return sum(size > 1 for size in parameter.shape) > 1


def _has_scale(layer: nn.Module) -> bool:
    """Whether it keeps one scale for each channel as its `weight`, as PReLU and most hand-written norms do."""
    scale = layer._parameters.get("weight")
    use = getattr(layer, "parameter_uses", {}).get("weight", Use("norms"))
    return scale is not None and scale.ndim == 1 and use.role == "norms"


def _as_weights(operation: Operation, parameter: Tensor) -> Use | None:
    """Returns the parameter's use if this operation weighs its inputs by it, or else None."""
    if LOOKUPS.fullmatch(operation.name):
        return Use("weights", tuple(range(1, parameter.ndim)))  # as if it multiplied one-hot inputs
    if WHOLE_LAYERS.fullmatch(operation.name):
        return Use("weights", (0,)) if parameter.ndim == 2 else None
    if not PRODUCTS.fullmatch(operation.name) or parameter.ndim == 0:
        return None
    if _reach(operation, parameter, fill=0).any():  # only a bias acts on inputs of zero
        return None
    incoming = _reach(operation, parameter, fill=1).nonzero()
    if len(incoming) == 1 and any(map(_is_matrix, operation.parameters - {parameter})):  # a gain on other weights
        return None
    axes = range(2 if operation.name.startswith("conv") else parameter.ndim)
    unit_axes = tuple(axis for axis in axes if axis < parameter.ndim and len(incoming[:, axis].unique()) == 1)
    if len(unit_axes) == parameter.ndim:  # each unit has one input, along an axis of length 1
        unit_axes = tuple(axis for axis in unit_axes if parameter.shape[axis] > 1)
    units = math.prod(parameter.shape[axis] for axis in unit_axes)
    is_one_slice = operation.name.startswith("conv") or len(incoming) * units == parameter.numel()
    has_units = len(unit_axes) < parameter.ndim and (bool(unit_axes) or not _is_matrix(parameter))
    return Use("weights", unit_axes if is_one_slice and has_units else None)


def _reach(operation: Operation, parameter: Tensor, fill: float) -> Tensor:
    """Marks the parameter's values that affect the operation's first output, if all its inputs equal `fill`."""
    inputs = {source.tensor for source in operation.sources}

    def filled(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [filled(part) for part in argument]
        return torch.full_like(argument, fill) if isinstance(argument, Tensor) and argument in inputs else argument

    with torch.inference_mode(False), torch.enable_grad():
        keywords = {name: filled(argument) for name, argument in operation.kwargs.items()}
        first = tensors_in(operation.function(*filled(operation.args), **keywords))[0].flatten()[0]
        if not first.requires_grad:
            return torch.zeros_like(parameter, dtype=torch.bool)
        return torch.autograd.grad(first, parameter, retain_graph=True, materialize_grads=True)[0] != 0

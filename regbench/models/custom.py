"""A model of the user's own, named by `model._target_`."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from regbench.data.schema import Schema
from regbench.errors import BadInput, refusing, suggest
from regbench.models.adapted import Adapted
from regbench.models.memory import within_memory
from regbench.models.network import Architecture
from regbench.models.norms import Norm
from regbench.models.tokens import AsIds
from regbench.objects import CopyOf, is_object_file
from regbench.settings import convert, instantiate, locate


@dataclass(frozen=True)
class Custom(Architecture):
    """The user's class or function, which is called with `keys` to make an `nn.Module`."""

    target: str
    keys: dict[str, Any]
    freeze: bool

    @property
    def name(self) -> str:
        return Path(self.target).stem.rpartition("-")[0] if is_object_file(self.target) else self.target

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        name, make = f"model._target_={self.target}", locate("model._target_", self.target)
        keys = self._with_facts(make, schema)
        with refusing(f"{name} cannot be built"):
            model = make(**keys)
        if not isinstance(model, nn.Module):
            raise BadInput(f"{name} makes a {type(model).__name__}. It must make a torch.nn.Module.")
        entrance = AsIds(schema) if schema.kind == "tokens" else None
        adapted = Adapted(model, self.name, entrance).fit(schema, norm, self.freeze, new_head=False)
        if isinstance(make, CopyOf) and adapted.given_outputs != schema.outputs:  # its head may be a trained one
            raise BadInput(
                f"{self.name} has {adapted.given_outputs} output(s), and this data set needs {schema.outputs}."
            )
        adapted.check_backward(schema)
        return adapted

    def as_config(self) -> dict[str, Any]:
        return {"_target_": self.target, **self.keys, "freeze": self.freeze}

    def _with_facts(self, make: Callable[..., Any], schema: Schema) -> dict[str, Any]:
        """Returns the config's keys, plus the data's sizes for unset parameters with names such as `num_classes`."""
        facts = dict.fromkeys(["num_classes", "n_classes", "out_features", "outputs"], schema.outputs)
        facts |= dict.fromkeys(["in_channels", "in_chans"], schema.shape[0] if len(schema.shape) > 1 else 1)
        facts |= {"in_features": math.prod(schema.shape)}
        if schema.kind == "tokens":
            facts |= dict.fromkeys(["vocab_size", "num_embeddings"], schema.vocabulary)
        with refusing(f"model._target_={self.target} is not a class or a function"):
            parameters = inspect.signature(make).parameters.values()
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        known = {**facts, "input_shape": tuple(schema.shape)}
        keys = {name: value for name, value in known.items() if name in named} | self.keys
        unknown = keys.keys() - named.keys()
        if unknown and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            name = min(unknown)
            raise BadInput(f"Unknown key model.{name}: {self.target} does not take it. {suggest(name, named)}")
        for name, parameter in named.items():
            if keys.get(name, parameter.default) in ("???", parameter.empty):
                raise BadInput(f"model.{name} is required by {self.target}. Add +model.{name}=VALUE.")
        return keys


def choose_architecture(node: Mapping[str, Any]) -> Architecture:
    """Makes the architecture that a `model` node names. This runs the named code, so never pass a saved file's node."""
    target = node.get("_target_", "???")
    if target == "???":
        raise BadInput("model._target_ is required: set it to your class, as module.Class.")
    found = locate("model._target_", target)
    if isinstance(found, type) and issubclass(found, Architecture):
        unused = {"freeze": False} if "freeze" not in inspect.signature(found).parameters else {}  # custom.yaml's
        return instantiate("model", dict(item for item in node.items() if item not in unused.items()), Architecture)
    keys = {name: value for name, value in node.items() if name not in ("choice", "_target_", "freeze")}
    return Custom(target, keys, convert("model.freeze", node.get("freeze", False), bool))

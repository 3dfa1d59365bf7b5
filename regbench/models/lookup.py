"""Finds which of a model's embedding layers looks up the token ids. Others may be for positions or segments."""

from contextlib import ExitStack, suppress
from functools import partial

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput


def find_table(model: nn.Module, schema: Schema) -> str | None:
    """Returns the path of the layer that is given the ids, and refuses one that is too small for the vocabulary."""
    ids = (-1 - torch.arange(2 * schema.shape[0])).remainder(schema.vocabulary).view(2, -1)
    tables = {path: layer for path, layer in model.named_modules() if isinstance(layer, nn.Embedding)}
    found = []

    def stop_at_ids(path: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and any(torch.equal(inputs[0].long(), layout) for layout in (ids, ids.T)):
            found.append(path)
            raise StopIteration

    with ExitStack() as undo, suppress(Exception), torch.no_grad():
        for path, layer in tables.items():
            undo.enter_context(layer.register_forward_pre_hook(partial(stop_at_ids, path)))
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        model.eval()(ids)
    if found and (size := tables[found[0]].num_embeddings) < schema.vocabulary:
        raise BadInput(
            f"The model's embedding has {size:,} rows, and the data has ids up to {schema.vocabulary - 1:,}. "
            "Enlarge it, or give the class a parameter named vocab_size."
        )
    return next(iter(found), None)

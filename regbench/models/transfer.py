"""Learning from a saved model: as a teacher, or as the starting weights. Neither may leak dev or test."""

from dataclasses import replace

import numpy as np

from regbench.data.dataset import Dataset
from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.network import Network
from regbench.models.saved import read_model


def start_from(path: str, model: Network, data: Dataset) -> Dataset:
    """Loads saved weights into `model`, except a last layer that served other targets. No code in the file is run."""
    key = f"model.init_from={path}"
    try:
        saved = read_model(path)
    except BadInput as error:
        raise BadInput(f"model.init_from: {error}") from error
    if problem := other_inputs(saved.schema, data.schema) or leak(saved.trained_on, data):
        raise BadInput(f"{key} {problem}.")
    ours, notes = model.state_dict(), data.notes
    weights, model.new_heads = saved.weights, []
    if other_targets(saved.schema, data.schema):
        *_, head = (name.rpartition(".")[0] for name, value in ours.items() if len(value.shape[1:]))
        weights = weights | {name: value for name, value in ours.items() if name.rpartition(".")[0] == head}
        model.new_heads = [model.get_submodule(head)]
        notes += (f"{key} had other targets, so the last layer starts afresh.",)
    unlike = [
        name for name in ours | weights if name not in ours.keys() & weights or ours[name].shape != weights[name].shape
    ]
    if unlike:
        raise BadInput(f"{key} is another network: they differ in {unlike[0]}. Give its model and norm keys too.")
    model.load_state_dict(weights)
    return replace(data, notes=notes, seen_before=saved.trained_on)


def other_targets(theirs: Schema, ours: Schema) -> str | None:
    if (theirs.classes, theirs.labels, theirs.outputs) == (ours.classes, ours.labels, ours.outputs):
        return None
    taught, wanted = _targets_in_words(theirs), _targets_in_words(ours)
    return f"knows {taught}, and this data set has {wanted}. Train it on the same classes"


def other_inputs(theirs: Schema, ours: Schema) -> str | None:
    if theirs.kind == ours.kind == "tokens":
        alike = _vocabulary(theirs) == _vocabulary(ours)
        return None if alike else "has another vocabulary. Train it on the same train split, with the same tokenizer"
    if (theirs.kind, theirs.shape, theirs.categorical) != (ours.kind, ours.shape, ours.categorical):
        return f"takes other inputs, of shape {theirs.shape} against {ours.shape}. Train it on the same data set"
    if theirs.pixels != ours.pixels:
        return "takes inputs on another scale: only one of the two has pixels. Train it on the same data set"
    for its, our in zip(_input_names(theirs), _input_names(ours), strict=False):
        if its != our:
            return f"takes the column {its} where this table has {our}. Train it on the same columns, in this order"
    return None


def leak(trained_on: np.ndarray, data: Dataset) -> str | None:
    if leaked := np.isin(data.held_out, trained_on).sum():
        return (
            f"trained on {leaked:,} of this run's dev and test examples, which would leak into their scores. "
            "Train it with the same dataset.split_seed and split sizes"
        )
    return None


def _targets_in_words(schema: Schema) -> str:
    if names := schema.classes or schema.labels:
        return f"the {'classes' if schema.classes else 'labels'} {', '.join(names[:12])}"
    return f"{schema.outputs} regression target(s)"


def _vocabulary(schema: Schema) -> tuple[object, ...]:
    return schema.vocabulary, schema.padding, schema.preparation.get("words"), schema.preparation.get("tokenizer")


def _input_names(schema: Schema) -> list[str]:
    """Returns the names of a table's inputs, or an empty list for any other data."""
    return [name for column in schema.preparation.get("columns", ()) for name in column["inputs"]]

"""Exports a saved model as ONNX or a `torch.export` program, with a description of its inputs and outputs."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from regbench.data.schema import Schema
from regbench.errors import BadInput, refusing
from regbench.models.trained import TrainedModel
from regbench.tasks.kinds import task_for

FORMAT = 1
INPUT, OUTPUT = "inputs", "outputs"
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 3)  # a traced size of 1 would be taken for a constant
TOLERANCE = 1e-3  # of the outputs' size. Rounding stays far below it, and a graph that differs far above.

Runner = Callable[[Tensor], Tensor]


def export(model: TrainedModel, suffix: str) -> tuple[bytes, float]:
    """Returns the exported file's content, and by how much its outputs differ from the model's when it is run."""
    model = model.to(memory_format=torch.contiguous_format).requires_grad_(False)
    with _quietly(), refusing(f"This model cannot be exported as {suffix}"):
        content, run = (_as_onnx if suffix == ".onnx" else _as_program)(_traced(model))
        pairs = [
            (run(inputs), model(inputs)) for inputs in (_inputs(exported_schema(model), n) for n in CHECKED_BATCHES)
        ]
        difference = max(float((theirs - ours).abs().max()) for theirs, ours in pairs)
    if not difference <= TOLERANCE * max(1, *(float(ours.abs().max()) for _, ours in pairs)):
        raise BadInput(f"As {suffix}, this model's outputs are off by {difference:.2g}, so nothing was written.")
    return content, difference


def exported_schema(model: TrainedModel) -> Schema:
    """Returns the schema to export with.

    A model of text takes as many tokens as `predict` reads, which may be more than its data had.
    """
    if "max_tokens" in model.schema.preparation and getattr(model.network.body, "ignores_padding", False):
        return replace(model.schema, shape=(model.schema.preparation["max_tokens"],))
    return model.schema


def _traced(model: TrainedModel) -> ExportedProgram:
    example, any_batch = (_inputs(exported_schema(model), TRACED_BATCH),), ({0: torch.export.Dim.DYNAMIC},)
    try:
        return torch.export.export(model, example, dynamic_shapes=any_batch)
    except Exception:  # the quick tracer takes `len(x)` for a constant, and the strict one does not
        return torch.export.export(model, example, dynamic_shapes=any_batch, strict=True)


def _as_program(program: ExportedProgram) -> tuple[bytes, Runner]:
    for node in program.graph.nodes:  # stack traces hold local paths, which nobody else needs
        node.meta.pop("stack_trace", None)
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue(), program.module()


def _as_onnx(traced: ExportedProgram) -> tuple[bytes, Runner]:
    import onnxruntime

    shapes = ({0: "batch"},)
    names: dict[str, Any] = {"input_names": [INPUT], "output_names": [OUTPUT]}
    program = torch.onnx.export(
        traced, traced.example_inputs[0], dynamo=True, dynamic_shapes=shapes, verbose=False, **names
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda inputs: torch.from_numpy(session.run(None, {INPUT: inputs.numpy()})[0])


def _inputs(schema: Schema, count: int) -> Tensor:
    """Returns random inputs with the data's own mean and spread, or random ids for a model of tokens."""
    if schema.kind == "tokens":
        ids = torch.randint(schema.vocabulary, (count, *schema.shape), generator=torch.Generator().manual_seed(count))
        if schema.padding is not None:
            ids[0, schema.shape[0] // 2 + 1 :] = schema.padding
        return ids
    draws = torch.randn(count, *schema.shape, generator=torch.Generator().manual_seed(count))
    mean, std = (torch.tensor(values).view(-1, *[1] * (len(schema.shape) - 1)) for values in (schema.mean, schema.std))
    return mean + std * draws


@contextmanager
def _quietly() -> Iterator[None]:
    """Silences the warnings that the exporters give about their own internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def description(schema: Schema) -> dict[str, Any]:
    inputs: dict[str, Any] = {"name": INPUT, "dtype": "float32", "shape": ["batch", *schema.shape]}
    outputs: dict[str, Any] = {"name": OUTPUT, "dtype": "float32", "shape": ["batch", schema.outputs]}
    if schema.kind == "images":
        colours = {1: "grey", 3: "RGB"}.get(schema.shape[0], f"{schema.shape[0]}-channel")
        stretched = schema.preparation.get("resize") == "stretch"
        fit = "stretch an image to fit" if stretched else "crop an image about its centre and scale it to fit"
        values = "from 0 to 1" if schema.pixels else "in the data's own units, unscaled"
        if schema.preparation.get("divide_by") == 65535:
            values += " (16-bit values divided by 65535)"
        inputs["meaning"] = f"{colours} images, channels first, {values}. If its size differs, {fit} (bilinear)."
    elif schema.kind == "tokens":
        inputs |= {"dtype": "int64", "vocabulary": schema.vocabulary, "padding": schema.padding}
        inputs["meaning"] = (
            "Token ids below `vocabulary`. Cut each example to this length, or fill it up with `padding`."
        )
    elif schema.kind == "signals":
        inputs["meaning"] = "Signals, channels first, in the data's own units. The model standardizes them itself."
    else:
        inputs["meaning"] = "Numbers in the data's own units. The model standardizes them itself."
    decisions = task_for(schema).description()
    outputs["meaning"] = decisions.pop("meaning")
    described: dict[str, Any] = {"format": FORMAT, "task": schema.task, "inputs": inputs, "outputs": outputs}
    described |= decisions | {"classes": list(schema.classes or schema.labels), "preparation": schema.preparation}
    if "columns" in schema.preparation:
        from regbench.data.tables.encoding import RULES

        inputs["columns"] = [name for column in schema.preparation["columns"] for name in column["inputs"]]
        described["rules"] = RULES
    if "text" in schema.preparation:
        from regbench.data import text

        described["rules"] = text.RULES
    return described

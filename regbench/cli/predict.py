"""Predicts for new rows or images with a run's model, and writes CSV.

For classes: the prediction, then each class's probability. For a regression: the value, in the target's units."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from regbench.cli.arguments import Parser
from regbench.errors import BadInput
from regbench.files import replacing, user_path
from regbench.spreadsheets import inert
from regbench.wording import plain

if TYPE_CHECKING:
    from regbench.data.new_inputs import NewExamples
    from regbench.models.saved import TrainedModel


def main(arguments: list[str]) -> int:
    parser = Parser("predict", __doc__)
    parser.add_saved_model()
    parser.add_argument("path", metavar="PATH", help="a table, an npz or npy file, an image or a folder of images")
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="a new file, in place of standard output")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N or mps")
    options = parser.parse(arguments)
    output = options.output and user_path(options.output)
    if output and output.exists():
        raise BadInput(f"--output {output} exists, and predict overwrites nothing. Name a new file, or remove it.")

    from regbench.data.new_inputs import read_new
    from regbench.models.saved import load
    from regbench.screens import err

    model = load(options.run, options.trust)
    examples = read_new(model.schema, options.path)
    for note in examples.notes:
        err.print(note)
    rows = predictions(model, examples, options.device, shown=plain if sys.stdout.isatty() and not output else str)
    if not output:
        write(rows, sys.stdout.buffer)
        return 0
    try:
        with replacing(output) as file:
            write(rows, file)
    except OSError as error:
        raise BadInput(f"--output {output} cannot be written: {error.strerror}.") from error
    err.print(f"Wrote {len(examples.names):,} predictions to {output}.")
    return 0


def predictions(
    model: "TrainedModel", examples: "NewExamples", device_name: str, shown: Callable[[str], str]
) -> Iterator[list[list[object]]]:
    """The header, and then the rows a batch at a time. `shown` is applied to the user's text."""
    import torch

    from regbench.data.dataset import as_raw
    from regbench.evaluation.scoring import examples_per_pass
    from regbench.training.hardware import choose_device

    device, outputs = choose_device(device_name), model.schema.outputs
    model, classes = model.to(device), [inert(shown(name)) for name in model.classes]
    if classes:
        figures = ["prediction", *(f"p({name})" for name in model.classes)]
    else:
        figures = ["prediction"] if outputs == 1 else [f"prediction_{number + 1}" for number in range(outputs)]
    yield [[inert(shown(name)) for name in (examples.named_by, *figures)]]
    size = examples_per_pass(model, model.schema, device)
    for start in range(0, len(examples.inputs), size):
        with torch.no_grad():
            raw = model.network(as_raw(examples.inputs[start : start + size].to(device))).cpu()
        values = model.task.answers(raw)
        names = [[inert(shown(str(name)))] for name in examples.names[start : start + size]]
        if classes:
            names = [
                [*name, classes[best]] for name, best in zip(names, model.task.predictions(raw).tolist(), strict=True)
            ]
            values = values.softmax(1)
        yield [[*name, *(f"{x:.7g}" for x in row)] for name, row in zip(names, values.tolist(), strict=True)]


def write(batches: Iterator[list[list[object]]], file: BinaryIO) -> None:
    """In UTF-8, whatever the terminal's encoding."""
    for rows in batches:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        file.write(text.getvalue().encode())

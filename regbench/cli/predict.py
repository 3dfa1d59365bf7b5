"""Predicts for new rows or images with a run's model, and writes CSV.

For classes or labels: the prediction, then each one's probability. For a regression: the value, in the target's units.
"""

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
    parser.add_argument(
        "--calibrated", action="store_true", help="give probabilities at the temperature that eval fits"
    )
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N or mps")
    options = parser.parse(arguments)
    output = options.output and user_path(options.output)
    if output and output.exists():
        raise BadInput(f"--output {output} exists, and predict overwrites nothing. Name a new file, or remove it.")

    from regbench.data.new_inputs import read_new
    from regbench.models.saved import load, model_file
    from regbench.runs.evaluate import fitted_temperature
    from regbench.screens import err

    model = load(options.run, options.trust)
    temperature = fitted_temperature(model_file(options.run).parent) if options.calibrated else 1
    examples = read_new(model.schema, options.path)
    for note in examples.notes:
        err.print(note)
    shown = plain if sys.stdout.isatty() and not output else str
    rows = predictions(model, examples, options.device, temperature, shown)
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
    model: "TrainedModel", examples: "NewExamples", device_name: str, temperature: float, shown: Callable[[str], str]
) -> Iterator[list[list[object]]]:
    """Yields the CSV header, and then the rows a batch at a time. `shown` is applied to the user's text."""
    import torch

    from regbench.data.dataset import as_raw
    from regbench.evaluation.scoring import examples_per_pass
    from regbench.training.hardware import choose_device

    def cell(value: object) -> str:
        return inert(shown(value)) if isinstance(value, str) else f"{value:.7g}"

    device, task = choose_device(device_name), model.task
    yield [list(map(cell, [examples.named_by, *task.prediction_names(), *(f"p({name})" for name in model.classes)]))]
    size = examples_per_pass(model.to(device), model.schema, device)
    for start in range(0, len(examples.inputs), size):
        with torch.no_grad():
            outputs = model.network(as_raw(examples.inputs[start : start + size].to(device))).cpu()
        columns = [map(str, examples.names[start : start + size])]
        columns += task.named(task.predictions(outputs)).reshape(len(outputs), -1).T.tolist()
        if task.gives_logits:
            columns += task.probabilities(task.answers(outputs) / temperature).T.tolist()
        yield [list(map(cell, row)) for row in zip(*columns, strict=True)]


def write(batches: Iterator[list[list[object]]], file: BinaryIO) -> None:
    """Writes the rows as CSV in UTF-8, whatever the terminal's encoding."""
    for rows in batches:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        file.write(text.getvalue().encode())

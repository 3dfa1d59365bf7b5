"""Scores a saved model on its test split or on other data, and adds the figures to the run's eval.json."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from regbench.cli.arguments import Parser
from regbench.errors import BadInput
from regbench.files import to_json, user_path
from regbench.runs.result import EVALUATION, RESULT
from regbench.settings import NonNegative, Range, convert

if TYPE_CHECKING:
    from regbench.data.dataset import Split
    from regbench.data.schema import Schema
    from regbench.evaluation.robustness import AttackSettings
    from regbench.models.trained import TrainedModel

EXAMPLES = """examples:
  regbench eval outputs/RUN
  regbench eval outputs/RUN --attack pgd --eps 2/255,4/255,8/255 --corruptions
  regbench eval outputs/RUN --data new.csv --json"""

PLACE_KEYS = ("path", "dev_path", "test_path", "labels_path", "root")
Repeats = Annotated[int, Range(1, 1000)]


def main(arguments: list[str]) -> int:
    options = parse(arguments)

    from regbench.cli.evaluation_tables import show_evaluation
    from regbench.screens import err

    model, found, folder = score(options)
    if options.json:
        strongest = {"attack": found["attacks"][-1]} if "attacks" in found else {}
        print(to_json(found | strongest | {"classes": model.classes}), end="")
    else:
        show_evaluation(found, model.classes, model.task.metrics[0], options.data or "test")
    if folder:
        err.print(f"Stored in {folder / EVALUATION}")
    return 0


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser("eval", __doc__, EXAMPLES)
    parser.add_saved_model()
    add = parser.add_argument
    add("places", nargs="*", metavar="dataset.path=PLACE", help="where the run's data is now, if it has moved")
    add("--data", metavar="PATH", help="score this table, npz file or folder of class folders in place of test")
    add("--attack", choices=("fgsm", "pgd"), help="also score under this attack")
    add("--eps", metavar="E", help="its radius, or several with commas (8/255 for pixels, 0.1 for rows, 0.5 in l2)")
    add("--norm", choices=("linf", "l2"), help="the attack's norm (linf)")
    add("--steps", metavar="N", help="of PGD (20)")
    add("--restarts", metavar="N", help="random starts of PGD (1)")
    add("--corruptions", action="store_true", help="also score under six corruptions at five severities")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--device", default="auto", help="cpu, cuda, cuda:N or mps")
    options = parser.parse(arguments)
    for flag in "eps", "norm", "steps", "restarts":
        fitting = ("pgd",) if flag in ("steps", "restarts") else ("pgd", "fgsm")
        if getattr(options, flag) is not None and options.attack not in fitting:
            raise BadInput(f"--{flag} goes with --attack {' or '.join(fitting)}.")
    radii = options.eps.split(",") if options.eps is not None else []
    options.eps = sorted({convert("--eps", radius, NonNegative) for radius in radii})
    options.steps = options.steps and convert("--steps", options.steps, Repeats)
    options.restarts = convert("--restarts", options.restarts or 1, Repeats)
    options.places = dict(map(_place, options.places))
    return options


def score(options: argparse.Namespace) -> tuple["TrainedModel", dict, Path | None]:
    """Scores the saved model. Returns it, its figures, and the run's folder if the figures were stored there."""
    from regbench.models import MODEL
    from regbench.models.saved import load, model_file
    from regbench.runs.evaluate import check_fit, evaluate, set_apart, store
    from regbench.screens import err
    from regbench.training import hardware

    file, device = model_file(options.run), hardware.choose_device(options.device)
    folder = file.parent if file.name == MODEL and (file.parent / RESULT).exists() else None
    model = load(file, options.trust)
    attacks = _attacks(options, model.schema)
    check_fit(model.schema, attacks, options.corruptions)
    split, dev = _splits(options, model, folder)
    hardware.use_threads(hardware.choose_threads(hardware.batch_work(model, model.schema, len(split))))
    found = evaluate(model, split, dev, device, attacks, options.corruptions)
    if folder:
        for note in set_apart(found, folder):
            err.print(note)
    try:
        if folder:
            store(folder, found, options.data)
    except OSError as error:
        err.print(f"The figures are not stored, since {folder} cannot be written: {error.strerror}.")
        folder = None
    return model, found, folder


def _splits(options: argparse.Namespace, model: "TrainedModel", folder: Path | None) -> tuple["Split", "Split | None"]:
    """Returns the split to score, and the split to fit the temperature on, if there is one."""
    from regbench.runs.evaluate import other_data, run_data
    from regbench.screens import err

    if not options.data:
        if not folder:
            raise BadInput(f"{options.run} has no {RESULT} beside it to name its data. Add --data PATH.")
        data = run_data(folder, model, options.trust, options.places)
        return data.test, data.dev
    split, notes = other_data(options.data, model.schema)
    for note in notes:
        err.print(note)
    if not folder or not model.task.gives_logits:
        return split, None
    try:
        return split, run_data(folder, model, options.trust, options.places).dev
    except BadInput:
        err.print("No temperature is fitted, since the run's own dev split is not at hand.")
        return split, None


def _attacks(options: argparse.Namespace, schema: "Schema") -> list["AttackSettings"]:
    from regbench.evaluation.attacks import AttackNorm, default_eps
    from regbench.evaluation.robustness import PGD_STEPS, AttackSettings

    norm: AttackNorm = options.norm or "linf"
    steps = options.steps or (PGD_STEPS if options.attack == "pgd" else 1)
    radii = (options.eps or [default_eps(schema, norm)]) if options.attack else []
    return [AttackSettings(options.attack, norm, eps, steps, options.restarts) for eps in radii]


def _place(argument: str) -> tuple[str, str]:
    key, _, value = argument.partition("=")
    if key not in (known := [f"dataset.{name}" for name in PLACE_KEYS]) or not value:
        raise BadInput(f"{argument} will not do: eval takes one RUN, and only the keys {', '.join(known)}.")
    return key.removeprefix("dataset."), str(user_path(value).absolute())

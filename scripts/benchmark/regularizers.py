"""What each regularizer adds to an epoch of `cnn`, scoring included, on grey 28 px and colour 32 px images."""

import argparse
import tempfile
import time
from pathlib import Path

from regbench.config.compose import Composer
from regbench.config.request import expand
from regbench.runs.run import run as run_into
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State

from timing import heading, row

EPOCHS = 5
KEYS = {"norm_constraint": "theta=50", "swa": "start=0", "early_stopping": "patience=99", "distill": "teacher={}"}
RESIDUAL = ["model=wrn", "model.depth=10", "model.width=1"]  # for stochastic depth, which `cnn` cannot take


def added_share(base: list[str], stack: list[str], composer: Composer) -> float:
    """The two runs take their epochs in turns, and the fastest of each counts."""
    configs = (expand([*base, *extra, f"epochs={EPOCHS}"], composer=composer).runs[0].config for extra in ([], stack))
    runs = [train(State(prepare(config))) for config in configs]
    fastest = [float("inf")] * 2
    for _ in range(EPOCHS - 1):  # the last is scored in float32
        for index, run in enumerate(runs):
            started = time.perf_counter()
            next(run)
            fastest[index] = min(fastest[index], time.perf_counter() - started)
    return fastest[1] / fastest[0] - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="regularizers; the default is all")
    parser.add_argument("--cifar", metavar="NPZ", help="CIFAR-10 as arrays, in place of the named set")
    options, composer = parser.parse_args(), Composer()
    cifar = ["dataset=npz", f"dataset.path={options.cifar}"] if options.cifar else ["dataset=cifar10"]
    sets = [[], [*cifar, "dataset.train_size=4000", "dataset.dev_size=1000", "dataset.test_size=2000"]]
    with tempfile.TemporaryDirectory() as work:
        for number, data in enumerate(sets):
            (spec,) = expand([*data, "epochs=1"], composer=composer).runs
            (folder := Path(work, str(number))).mkdir()
            run_into(spec, prepare(spec.config), folder)
        heading("regularizer", "grey 28 px", "colour 32 px")
        for name in options.names or composer.catalogue.groups["reg"]:
            shares = []
            for number, data in enumerate(sets):
                keys = [f"reg.{name}.{KEYS[name].format(Path(work, str(number)))}"] if name in KEYS else []
                base = data + (RESIDUAL if name == "stochastic_depth" else [])
                base += ["+reg=dropout"] if name == "rdrop" else []
                shares.append(added_share(base, [f"+reg={name}", *keys], composer))
            row(f"`{name}`", *(f"{share:+.0%}" for share in shares))


if __name__ == "__main__":
    main()

"""Finds the command, and turns how it ends into an exit status. Each command imports only what it needs."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from regbench import IMPORT_THRESHOLDS
from regbench.errors import BadInput, suggest

COMMANDS = {
    "train": ("train", "[OVERRIDES]", "train one run, or with -m a sweep"),
    "resume": ("resume", "PATH", "finish an interrupted run or sweep"),
    "report": ("report", "PATH...", "compare runs: what helped, by how much, and how surely"),
    "ablate": ("ablate", "[OVERRIDES]", "find which parts of a stack help"),
    "tune": ("tune", "[OVERRIDES]", "search for the best stack and strengths"),
    "eval": ("evaluate", "RUN", "score a saved model: calibration, attacks, corruptions"),
    "predict": ("predict", "RUN PATH", "predict for new rows or images"),
    "export": ("export", "RUN FILE", "write a model as .onnx or .pt2"),
    "search": ("search", "[OVERRIDES]", "learn an AutoAugment policy"),
    "preview": ("preview", "[OVERRIDES]", "draw what the input regularizers do to a few images"),
    "list": ("listing", "[GROUP]", "show the datasets, models, norms, regularizers and experiments"),
}

HELP = f"""Which regularizers help this model on this data, and by how much?

usage: regbench COMMAND [ARGUMENTS]

{chr(10).join(f"  {f'{name} {usage}':<21}{line}" for name, (_, usage, line) in COMMANDS.items())}

examples:
  regbench train +reg=mixup norm=group
  regbench train -m +reg=none,mixup,dropout seed=0,1,2
  tensorboard --logdir outputs

`regbench COMMAND --help` says more."""


def main(arguments: list[str]) -> int:
    """0 done, 1 a run failed or diverged, 2 bad input, 130 interrupted."""
    command, *rest = arguments or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(HELP)
        elif command == "--version":
            print(import_module("importlib.metadata").version("regbench"))
        elif command in ("-sc", "--shell-completion"):  # Hydra's completion script calls the program this way
            return import_module("regbench.cli.train").main(arguments)
        elif command in COMMANDS:
            return import_module(f"regbench.cli.{COMMANDS[command][0]}").main(rest)
        elif "=" in command or command == "-m":
            raise BadInput(f"The command is missing. Did you mean: regbench train {' '.join(arguments)}")
        else:
            raise BadInput(f"There is no command {command}. {suggest(command, COMMANDS)}")
    except BadInput as error:
        print(f"regbench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def run() -> NoReturn:
    gc.set_threshold(*IMPORT_THRESHOLDS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no λ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `regbench list | head`
        os._exit(0)
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(status)  # freeing torch's objects one by one would take a third of a second

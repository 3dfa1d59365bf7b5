"""Finds the command, and turns how it ends into an exit status. Each command imports only what it needs."""

import atexit
import gc
import io
import os
import signal
import sys
from functools import partial
from importlib import import_module
from typing import Any, NoReturn, TextIO

from regbench import IMPORT_THRESHOLDS
from regbench.cli.torchrun import is_under_torchrun, lead_or_follow
from regbench.errors import NO_ROOM, BadInput, Unfinished, suggest
from regbench.progress import show_on
from regbench.wording import plain_lines

COMMANDS = {
    "train": ("train", "[OVERRIDES]", "train one run, or with -m a sweep"),
    "compare": ("compare", "[OVERRIDES]", "find what helps, with each method and the baseline at its best"),
    "ablate": ("ablate", "[OVERRIDES]", "find which parts of a stack help"),
    "tune": ("tune", "[OVERRIDES]", "search for the best stack and strengths"),
    "resume": ("resume", "PATH", "finish what was interrupted"),
    "report": ("report", "PATH...", "show finished runs as tables and figures"),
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
  regbench compare model=mlp dataset.label_noise=0.3 +reg=mixup,dropout
  tensorboard --logdir outputs

`regbench COMMAND --help` says more."""


def main(arguments: list[str]) -> int:
    """Runs a command and returns its exit status: 0 done, 1 a run failed or diverged, 2 bad input, 130 interrupted."""
    command, *rest = arguments or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(HELP)
        elif command == "--version":
            print(import_module("importlib.metadata").version("regbench"))
        elif command in ("-sc", "--shell-completion"):  # Hydra's completion script calls the program this way
            return import_module("regbench.cli.train").main(arguments)
        elif command in COMMANDS:
            show_on(import_module("regbench.screens").Terminal())
            work = partial(import_module(f"regbench.cli.{COMMANDS[command][0]}").main, rest)
            return lead_or_follow(command, work) if is_under_torchrun() else work()
        elif "=" in command or command == "-m":
            raise BadInput(f"The command is missing. Did you mean: regbench train {' '.join(arguments)}")
        else:
            raise BadInput(f"There is no command {command}. {suggest(command, COMMANDS)}")
    except (BadInput, Unfinished) as error:
        print(plain_lines(f"regbench: {error}"), file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        print(plain_lines(f"regbench: {cause}."), file=sys.stderr)
        return 2 if error.filename and error.errno not in NO_ROOM else 1
    except KeyboardInterrupt:
        return 130
    return 0


class _Outlet(io.FileIO):
    """Standard output or error. Once it cannot be written, what follows is dropped, so that the work goes on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.failure else super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def _outlet(stream: TextIO | None) -> tuple[_Outlet | None, TextIO]:
    """Wraps a standard stream so that a failed write does not raise. Returns the `_Outlet` and the stream to use.

    A terminal is not wrapped. `stream` is None if it was closed when the program started.
    """
    if stream and stream.isatty():  # a Windows console needs Python's own stream
        return None, stream
    outlet = _Outlet(stream.fileno(), "w", closefd=False) if stream else _Outlet(os.devnull, "w")
    encoding = stream.encoding if stream else "utf-8"  # a pipe on Windows has no λ, so that is escaped
    return outlet, io.TextIOWrapper(io.BufferedWriter(outlet), encoding, "backslashreplace", line_buffering=True)


def run() -> NoReturn:
    gc.set_threshold(*IMPORT_THRESHOLDS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    (output, sys.stdout), (_, sys.stderr) = _outlet(sys.stdout), _outlet(sys.stderr)
    status = main(sys.argv[1:])
    sys.stdout.flush()
    if output and output.failure and not isinstance(output.failure, BrokenPipeError):
        print(f"regbench: standard output cannot be written: {output.failure.strerror}.", file=sys.stderr)
        status = status or 1
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(status)  # freeing torch's objects one by one would take a third of a second

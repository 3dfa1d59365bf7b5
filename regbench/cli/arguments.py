"""Argument parsing that the commands share."""

import argparse
from typing import Any, NoReturn

from regbench.errors import BadInput, suggest
from regbench.files import user_path


class Parser(argparse.ArgumentParser):
    """A command's argument parser. It raises its errors as `BadInput`, so each is shown as one message."""

    def __init__(self, command: str, description: str | None, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(f"regbench {command}", None, description, epilog, [], formatter, allow_abbrev=False)

    def add_overrides(self) -> None:
        self.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="key=value; `regbench list` shows the keys")
        self.add_config_dir()

    def add_config_dir(self) -> None:
        settings: dict[str, Any] = {"type": user_path, "action": "append", "default": [], "metavar": "DIR"}
        self.add_argument("--config-dir", "-cd", **settings, help="a folder of your own configs")

    def add_search_options(self, trials_are: str) -> None:
        add = self.add_argument
        add("--budget", metavar="TIME", help="for the whole command, such as 90s or 1h30m (10m)")
        add(
            "--trials",
            type=int,
            metavar="N",
            help=f"settings to try {trials_are}; without --budget, the result repeats",
        )
        add("--base", default="none", metavar="A+B", help="regularizers that every run has, the baseline too")
        add("--space", metavar="FILE", help="candidates and ranges of your own, as in conf/tune.yaml")

    def add_saved_model(self) -> None:
        self.add_argument("run", metavar="RUN", help="a run's folder, or its model.pt")
        self.add_argument("--trust", action="store_true", help="let the run import and run the classes that it names")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        """Parses the arguments and refuses unknown ones. Flags may stand anywhere among the others."""
        options, unknown = self.parse_known_intermixed_args(arguments)
        if unknown and unknown[0].startswith("-"):
            flags = suggest(unknown[0].partition("=")[0], self._option_string_actions)
            raise BadInput(
                f"{self.prog.split()[-1]} has no option {unknown[0]}. {flags} Config keys are set as key=value."
            )
        if unknown:
            self.error(f"unexpected argument {unknown[0]}")
        return options

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See: {self.prog} --help")

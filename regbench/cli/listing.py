"""Shows what can be chosen, with each choice's keys and their defaults."""

from pathlib import Path

import yaml
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from regbench.cli.arguments import Parser
from regbench.cli.terminal import out
from regbench.config.catalogue import PACKAGED, Catalogue, Entry, Key
from regbench.errors import BadInput, suggest

ALIASES = {"regularizer": "reg", "data": "dataset", "key": "run", "train": "run"}
FILES = {"run": "config.yaml", "search": "search.yaml", "tune": "tune.yaml"}
NEEDS_GPU = "Needs a GPU."  # ends the description of an experiment that is no quick lesson
USAGE = {
    "reg": "+reg=NAME+NAME  reg.NAME.KEY=VALUE",
    "experiment": "+experiment=NAME",
    "recipes for a GPU": "+experiment=NAME",
    "run": "KEY=VALUE",
    "search": "regbench search search.KEY=VALUE",
    "tune": "regbench compare|ablate|tune [+reg=...] [--space FILE]",
}
EXAMPLES = """examples:
  regbench list
  regbench list reg
  regbench list reg dataset=synthetic model=linear

With overrides, it shows the regularizers that fit that run, and why the rest do not."""


def main(arguments: list[str]) -> int:
    parser = Parser("list", __doc__, EXAMPLES)
    parser.add_argument("group", nargs="?", metavar="GROUP", help="one group, such as reg, with what each key means")
    parser.add_overrides()
    options = parser.parse(arguments)
    if options.group and "=" in options.group:
        raise BadInput(f"The group is missing. Did you mean: regbench list reg {' '.join(arguments)}")
    groups = Catalogue(*options.config_dir).groups | {
        name: {"": Entry(PACKAGED / file)} for name, file in FILES.items()
    }
    if options.group:
        singular = options.group.lower().removesuffix("s")
        if (name := ALIASES.get(singular, singular)) not in groups:
            raise BadInput(f"There is no group {options.group}. {suggest(options.group, groups)}")
        groups = {name: groups[name]}
    if options.overrides:
        if list(groups) != ["reg"]:
            raise BadInput(f"Only `regbench list reg` takes overrides. Leave out {options.overrides[0]}.")
        _show_what_fits(groups["reg"], options.overrides, options.config_dir)
        return 0
    for group, entries in groups.items():
        recipes = {name: entry for name, entry in entries.items() if entry.description.endswith(NEEDS_GPU)}
        _show(group, {name: entry for name, entry in entries.items() if name not in recipes}, bool(options.group))
        if recipes:
            _show("recipes for a GPU", recipes, bool(options.group))
    if not options.group:
        out.print("`regbench list GROUP` explains each key.")
    return 0


def _show_what_fits(entries: dict[str, Entry], overrides: list[str], config_dirs: list[Path]) -> None:
    from regbench.config.compose import Composer
    from regbench.studies.fitting import misfits

    reasons = misfits(overrides, Composer(*config_dirs))
    _show("reg", {name: entry for name, entry in entries.items() if name not in reasons}, explain=False)
    if reasons:
        out.print(Text("These do not fit", "bold underline"))
    for reason in dict.fromkeys(reasons.values()):
        names = ", ".join(name for name in reasons if reasons[name] == reason)
        out.print(Padding(Text(names, "bold"), (0, 0, 0, 2), expand=False), soft_wrap=False)
        out.print(Padding(Text(reason), (0, 0, 0, 4), expand=False), soft_wrap=False)


def _show(group: str, entries: dict[str, Entry], explain: bool) -> None:
    out.print(Text.assemble((group, "bold underline"), "  ", USAGE.get(group, f"{group}=NAME  {group}.KEY=VALUE")))
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, entry in entries.items():
        if name:
            table.add_row(name, Text(entry.description))
        keys = entry.keys
        if group == "tune":
            space = yaml.safe_load(entry.text)
            table.add_row("", Text(f"Tries {', '.join(space['candidates'])}."))
            keys = _ranges(space["ranges"]) if explain else {}
        if keys:
            table.add_row("", _explained(keys) if explain else Text(" ".join(map(_setting, keys.items())), "cyan"))
    out.print(Padding(table, (0, 0, 1, 2), expand=False), soft_wrap=False)


def _ranges(ranges: dict[str, dict[str, list[float]]]) -> dict[str, Key]:
    scales = {"linear": "on a linear scale", "log": "on a log scale", "times": "times its default, on a log scale"}
    return {
        key: Key(f"{low:g}..{high:g}", scales[scale])
        for key, span in ranges.items()
        for scale, (low, high) in span.items()
    }


def _explained(keys: dict[str, Key]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    for name, key in keys.items():
        table.add_row(Text(_setting((name, key))), Text(key.meaning))
    return table


def _setting(item: tuple[str, Key]) -> str:
    return f"{item[0]}={item[1].default.replace(', ', ',')}"

"""The config files are the registry: what can be chosen in each group, its keys, and a line about each."""

import os
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from regbench.errors import BadInput, suggest

CONFIG_PACKAGE = "regbench_conf"
PACKAGED = Path(str(files(CONFIG_PACKAGE)))

KEY_LINE = re.compile(r"^(?!_|defaults:)(\w+): +(\S.*?)(?: +# *(.*))?$", re.MULTILINE)
COMMENT_LINE = re.compile(r"^# *(?!@| )(.+)$", re.MULTILINE)
SHARED_FILE = re.compile(r"^(?:defaults: *\[| +- +)(_(?!self_)\w+)", re.MULTILINE)
TARGET_LINE = re.compile(r"^_target_: +(regbench\.[\w.]+)", re.MULTILINE)


class Key(NamedTuple):
    default: str
    meaning: str


@dataclass(frozen=True)
class Entry:
    file: Path

    @cached_property
    def text(self) -> str:
        return self.file.read_text(encoding="utf-8-sig", errors="replace")

    @property
    def description(self) -> str:
        return next(iter(COMMENT_LINE.findall(self.text)), "")

    @property
    def keys(self) -> dict[str, Key]:
        """The file's own keys, then those of the shared files (`_name.yaml`) in its defaults list."""
        keys = {name: Key(default, meaning) for name, default, meaning in KEY_LINE.findall(self.text)}
        for shared in SHARED_FILE.findall(self.text):
            for name, key in Entry(self.file.with_stem(shared)).keys.items():
                own = keys.get(name, key)
                keys[name] = Key(own.default, own.meaning or key.meaning)
        return keys


class Catalogue:
    def __init__(self, *config_dirs: Path) -> None:
        self.groups: dict[str, dict[str, Entry]] = {"experiment": {}}
        for root in PACKAGED, *config_dirs:
            if not os.path.isdir(root):  # noqa: PTH112 (Path's own raises on a name that is too long)
                raise BadInput(f"--config-dir {root} is not a folder.")
            for file in sorted(root.glob("[!._]*/[!._]*.yaml")):
                entries = self.groups.setdefault(file.parent.name, {})
                if file.stem in entries and not file.samefile(entries[file.stem].file):
                    # Hydra would quietly use the packaged one.
                    raise BadInput(f"{file} has the name of one of regbench's own configs. Give it another.")
                entries[file.stem] = Entry(file)

    def entry(self, group: str, name: str) -> Entry:
        entries = self.groups[group]
        if group == "reg" and name not in entries and (norm := re.sub("_?norm$", "", name)) in self.groups["norm"]:
            raise BadInput(f"reg={name} is unknown. A norm has a key of its own: write norm={norm}.")
        if name not in entries:
            raise BadInput(f"{group}={name} is unknown. {suggest(name, entries)} See: regbench list {group}")
        return entries[name]


@cache
def packaged_targets() -> dict[str, dict[str, str]]:
    """Returns the class that each of regbench's own config files names, by group and choice."""
    return {
        group: {name: found[1] for name, entry in entries.items() if (found := TARGET_LINE.search(entry.text))}
        for group, entries in Catalogue().groups.items()
    }


@cache
def packaged_node(group: str, choice: str) -> dict[str, Any]:
    """Returns what `group=choice` would put in a config. The choice's file must not draw on other files."""
    return {"choice": choice, **yaml.safe_load((PACKAGED / group / f"{choice}.yaml").read_bytes())}

"""The config files are the registry: what can be chosen in each group, its keys, and a line about each."""

import re
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from regbench.errors import BadInput, suggest

CONFIG_PACKAGE = "regbench_conf"
PACKAGED = Path(str(files(CONFIG_PACKAGE)))

KEY_LINE = re.compile(r"^(?!_target_|defaults:)(\w+): +(\S.*?)(?: +# *(.*))?$", re.MULTILINE)
COMMENT_LINE = re.compile(r"^# *(?!@| )(.+)$", re.MULTILINE)
SHARED_FILE = re.compile(r"^(?:defaults: *\[| +- +)(_(?!self_)\w+)", re.MULTILINE)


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
        """Its own keys, then those of the shared files (`_name.yaml`) in its defaults list."""
        keys = {name: Key(default, meaning) for name, default, meaning in KEY_LINE.findall(self.text)}
        for shared in SHARED_FILE.findall(self.text):
            for name, key in Entry(self.file.with_stem(shared)).keys.items():
                own = keys.get(name, key)
                keys[name] = Key(own.default, own.meaning or key.meaning)
        return keys


class Catalogue:
    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir and not config_dir.is_dir():
            raise BadInput(f"--config-dir {config_dir} is not a folder.")
        self.groups: dict[str, dict[str, Entry]] = {"experiment": {}}
        for root in [PACKAGED, *([config_dir] if config_dir else [])]:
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

"""Composes configs with Hydra.

That is slow, so it is done once for each choice of files, and values are set on copies.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from regbench.config.catalogue import CONFIG_PACKAGE, Catalogue
from regbench.config.hydra_keys import check_heeded
from regbench.config.keys import PATH_KEY, Config, flatten, override_key, with_values
from regbench.config.overrides import format_value
from regbench.config.own_code import foreign_parts
from regbench.errors import BadInput
from regbench.files import user_path

OPTIONAL_KEY = re.compile(r"model\.init_from|reg\.[^.]+\.active")  # every model or regularizer takes it


@dataclass(frozen=True)
class Composition:
    """The config that some files make together, before any value is overridden."""

    config: Config
    hydra: DictConfig
    study: Any  # an experiment's node of that name
    ranges: dict[str, Any]  # what the regularizers' files say of searching their keys, by key

    @cached_property
    def keys(self) -> list[str]:
        return [key for key, _ in flatten(self.config) if not key.endswith((".choice", "._target_"))]

    @cached_property
    def hydra_yaml(self) -> str:
        return OmegaConf.to_yaml({"hydra": self.hydra})

    def accepts(self, key: str) -> bool:
        """Whether the key may be set in this config.

        A class of the user's own may take keys that its file does not list. Its signature judges those later.
        """
        target = f"{key.rpartition('.')[0]}._target_"
        if OPTIONAL_KEY.fullmatch(key):
            return target in dict(flatten(self.config))
        return key in self.keys or target in foreign_parts(self.config)

    def with_values(self, values: Mapping[str, Any]) -> Config:
        config = with_values(self.config, values)
        if any("${" in str(value) for _, value in flatten(config)):
            config = _resolved(config, self.hydra)
        return with_values(config, dict(_absolute_paths(config)))

    def folder(self, config: Config, overrides: list[str], multirun: bool) -> str | None:
        """Returns the folder from `hydra.run.dir` or `hydra.sweep.dir`, which may refer to the values of a run."""
        keys = ("sweep.dir", "run.dir") if multirun else ("run.dir", "sweep.dir")
        return next(filter(None, (self.place(key, config, overrides) for key in keys)), None)

    def place(self, key: str, config: Config, overrides: list[str], number: int = 0) -> str | None:
        """Returns the folder that one of Hydra's keys names for the run with this number, or None if it is `auto`."""
        text = self._places[key].replace("${hydra:", "${hydra.").replace("${hydra.job.num}", str(number))
        excluded = self.hydra.job.config.override_dirname.exclude_keys
        shown = sorted(override for override in overrides if override_key(override) not in excluded)
        text = text.replace("${hydra.job.override_dirname}", ",".join(shown))
        if "${" in text:
            return str(_resolved({**config, f"hydra.{key}": text}, self.hydra)[f"hydra.{key}"])
        return None if text == "auto" else text

    @cached_property
    def _places(self) -> dict[str, str]:
        nodes = {kind: OmegaConf.to_container(self.hydra[kind]) for kind in ("run", "sweep")}
        return {key: str(text) for key, text in flatten(nodes)}


class Composer:
    def __init__(self, *config_dirs: Path, config_name: str = "config") -> None:
        self.catalogue = Catalogue(*config_dirs)
        self.config_dirs, self.config_name = [folder.resolve() for folder in config_dirs], config_name
        places = [f"file://{folder}" for folder in self.config_dirs]
        self.search_path = [f"hydra.searchpath={format_value(places)}"] if places else []
        self._compositions: dict[tuple[str, ...], Composition] = {}

    def is_for_hydra(self, key: str) -> bool:
        """Whether the key chooses a file or sets one of Hydra's own values."""
        return key in self.catalogue.groups or key.startswith(("hydra.", "hydra/"))

    def compose(self, choices: Mapping[str, Any]) -> Composition:
        overrides = tuple(self.hydra_overrides(choices))
        if overrides not in self._compositions:
            self._compositions[overrides] = self._compose(overrides)
        composition = self._compositions[overrides]
        if missing := set(choices.get("reg", ())) - composition.config["reg"].keys():
            name = min(missing)
            file = self.catalogue.entry("reg", name).file
            raise BadInput(
                f"{file} must start with the line `# @package reg.{name}`, name its class as _target_, "
                "and be saved as UTF-8 with no byte-order mark."
            )
        return composition

    def hydra_overrides(self, choices: Mapping[str, Any]) -> Iterator[str]:
        for key, value in sorted(choices.items()):
            if key in self.catalogue.groups and (value is not None or key != "experiment"):
                for name in value if key == "reg" else [format_value(value).strip("'")]:
                    self.catalogue.entry(key, name)
            new = "++" if key.startswith("hydra.launcher.additional_parameters.") else ""  # any option of sbatch
            yield f"{new}{key}={format_value(list(value) if key == 'reg' else value)}"

    def _compose(self, overrides: tuple[str, ...]) -> Composition:
        try:
            with own_hydra():
                composed = compose(self.config_name, [*self.search_path, *overrides], return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            cause = str(error.__cause__ or error).partition("Config search path")[0]
            raise BadInput(f"Hydra cannot compose {' '.join(overrides)}: {' '.join(cause.split())}") from error
        check_heeded(composed.hydra)
        config: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
        )
        for group, choice in composed.hydra.runtime.choices.items():
            if group != "reg" and isinstance(config.get(group), dict):
                config[group] = {"choice": choice, **config[group]}
        # An experiment may set values for regularizers that only some of its stacks hold.
        nodes = sorted(config.get("reg", {}).items())
        config["reg"] = {name: node for name, node in nodes if isinstance(node, dict) and "_target_" in node}
        study = config.pop("study", None)
        stated = {name: node.pop("_ranges_") for name, node in config["reg"].items() if "_ranges_" in node}
        ranges = {f"reg.{name}.{key}": span for name, spans in stated.items() for key, span in dict(spans).items()}
        return Composition(config, composed.hydra, study, ranges)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Gives the block a fresh global Hydra instance, and then puts back that of the program that called regbench."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module(CONFIG_PACKAGE, job_name="regbench", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def _absolute_paths(config: Config) -> Iterator[tuple[str, str]]:
    """Yields each key that holds a path, with the path made absolute, so a run can be resumed from any directory."""
    for key, value in flatten(config):
        if PATH_KEY.fullmatch(key) and isinstance(value, str) and value not in ("???", "auto"):
            path = user_path(value)
            if not key.endswith(".policy") or path.is_file():  # a policy may be a name
                yield key, str(path.absolute())


def _resolved(config: Config, hydra: DictConfig) -> Config:
    try:
        whole = OmegaConf.create({**_reaching_hydra(config), "hydra": hydra})
        nodes = {key: whole[key] for key in config}  # much of Hydra's own node has no value until it runs a job
        resolved: Any = {
            key: OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
            for key, node in nodes.items()
        }
    except OmegaConfBaseException as error:
        raise BadInput(f"{error.full_key} cannot be resolved: {str(error).splitlines()[0]}") from error
    return resolved


def _reaching_hydra(node: Any) -> Any:
    """Rewrites `${hydra:KEY}`, which works only inside a Hydra job, as a plain reference to the same value."""
    if isinstance(node, dict):
        return {key: _reaching_hydra(value) for key, value in node.items()}
    return node.replace("${hydra:", "${hydra.") if isinstance(node, str) else node

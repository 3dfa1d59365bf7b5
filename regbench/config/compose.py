"""Hydra composes once for each choice of config files, which is slow; values are then set on plain copies."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from regbench.config.catalogue import CONFIG_PACKAGE, Catalogue
from regbench.config.overrides import PATH_KEY, format_value
from regbench.errors import BadInput
from regbench.files import user_path

Config = dict[str, Any]


@dataclass(frozen=True)
class Composition:
    """The config that some files make together, before any value is overridden."""

    config: Config
    hydra: DictConfig
    study: Any = None  # an experiment's node of that name

    @cached_property
    def keys(self) -> list[str]:
        return [key for key, _ in flatten(self.config) if not key.endswith((".choice", "._target_"))]

    @cached_property
    def hydra_yaml(self) -> str:
        return OmegaConf.to_yaml({"hydra": self.hydra})

    def accepts(self, key: str) -> bool:
        """A class of the user's own may take keys that its file does not list. Its signature judges those."""
        if key in self.keys:
            return True
        target = dict(flatten(self.config)).get(f"{key.rpartition('.')[0]}._target_", "regbench.")
        return not target.startswith("regbench.")

    def with_values(self, values: Mapping[str, Any]) -> Config:
        config = copy.deepcopy(self.config)
        for key, value in values.items():
            set_value(config, key, value)
        if any("${" in str(value) for _, value in flatten(config)):
            config = _resolved(config, self.hydra)
        for key, value in list(flatten(config)):
            if PATH_KEY.fullmatch(key) and isinstance(value, str) and value not in ("???", "auto"):
                path = user_path(value)
                if not key.endswith(".policy") or path.is_file():  # a policy may be a name
                    set_value(config, key, str(path.absolute()))  # so that the run can be resumed from anywhere
        return config

    def folder(self, config: Config, overrides: list[str], multirun: bool) -> str | None:
        """`hydra.run.dir` or `hydra.sweep.dir`, which may refer to the values of a run."""
        keys = ("sweep.dir", "run.dir") if multirun else ("run.dir", "sweep.dir")
        return next(filter(None, (self.place(key, config, overrides) for key in keys)), None)

    def place(self, key: str, config: Config, overrides: list[str], number: int = 0) -> str | None:
        """One of Hydra's keys that name a folder, for the run with this number. None where it is `auto`."""
        text = self._places[key].replace("${hydra:", "${hydra.").replace("${hydra.job.num}", str(number))
        text = text.replace("${hydra.job.override_dirname}", ",".join(sorted(overrides)))
        if "${" in text:
            return str(_resolved({**config, f"hydra.{key}": text}, self.hydra)[f"hydra.{key}"])
        return None if text == "auto" else text

    @cached_property
    def _places(self) -> dict[str, str]:
        nodes = {kind: OmegaConf.to_container(self.hydra[kind]) for kind in ("run", "sweep")}
        return {key: str(text) for key, text in flatten(nodes)}


class Composer:
    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        self.config_dir, self.config_name = config_dir and config_dir.resolve(), config_name
        self.catalogue = Catalogue(self.config_dir)
        self._compositions: dict[tuple[str, ...], Composition] = {}

    def is_for_hydra(self, key: str) -> bool:
        """Whether the key chooses a file or sets one of Hydra's own values."""
        return key in self.catalogue.groups or key.startswith(("hydra.", "hydra/"))

    def compose(self, choices: Mapping[str, Any]) -> Composition:
        overrides = tuple(self.hydra_overrides(choices))
        if overrides not in self._compositions:
            self._compositions[overrides] = self._compose(overrides)
        composition = self._compositions[overrides]
        for name in set(choices.get("reg", ())) - composition.config["reg"].keys():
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
        search_path = [f"hydra.searchpath={format_value([f'file://{self.config_dir}'])}"] if self.config_dir else []
        try:
            with initialize_config_module(CONFIG_PACKAGE, job_name="regbench", version_base="1.3"):
                composed = compose(self.config_name, [*search_path, *overrides], return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            cause = str(error.__cause__ or error).partition("Config search path")[0]
            raise BadInput(f"Hydra cannot compose {' '.join(overrides)}: {' '.join(cause.split())}") from error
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
        return Composition(config, composed.hydra, study)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and (value or not prefix):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def set_value(config: Config, key: str, value: Any) -> None:
    *parents, name = key.split(".")
    for parent in parents:
        config = config[parent]
    config[name] = value


def _resolved(config: Config, hydra: DictConfig) -> Config:
    try:
        whole = OmegaConf.create({**config, "hydra": hydra})
        nodes = {key: whole[key] for key in config}  # much of Hydra's own node has no value until it runs a job
        resolved: Any = {
            key: OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
            for key, node in nodes.items()
        }
    except OmegaConfBaseException as error:
        raise BadInput(f"{error.full_key} cannot be resolved: {str(error).splitlines()[0]}") from error
    return resolved

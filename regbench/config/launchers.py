"""Hydra's launchers and sweepers, as far as they can be judged before torch is imported."""

import re
from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from regbench.config.compose import Composer, Composition
from regbench.config.overrides import split_override
from regbench.errors import BadInput

OURS = "hydra_plugins.regbench.SweepLauncher"
SUBMITIT = "hydra_plugins.hydra_submitit_launcher.submitit_launcher"
KINDS = {
    OURS: "workers",
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher": "basic",
    f"{SUBMITIT}.LocalLauncher": "local",
    f"{SUBMITIT}.SlurmLauncher": "slurm",
}
BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
INERT = re.compile(r"[\w.,:@+=/-]*")  # text that cannot run a command in a batch script

Launcher = dict[str, Any]  # its `kind`, and submitit's settings


def chosen_launcher(hydra: DictConfig) -> Launcher:
    node = hydra.launcher
    if node._target_ not in KINDS:
        raise BadInput(
            f"hydra/launcher={hydra.runtime.choices['hydra/launcher']} cannot resume runs or keep failures apart. "
            "Choose from: regbench, basic, submitit_local, submitit_slurm."
        )
    settings = {str(key): node[key] for key in node if key not in ("_target_", "submitit_folder")}
    plain = {
        key: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for key, v in settings.items()
    }
    for key in "nodes", "tasks_per_node":
        if plain.get(key, 1) != 1:
            raise BadInput(f"hydra.launcher.{key}={plain[key]} will not do: each run is one process. Leave it at 1.")
    return {"kind": KINDS[node._target_], **plain}


def commands_in(launcher: Launcher) -> list[str]:
    """Returns the settings that could put a command into a job's script, as `key=value`."""
    return [
        f"hydra.launcher.{key}={value}"
        for key, value in launcher.items()
        if value and (key in ("setup", "teardown", "python") or not INERT.fullmatch(f"{key}={value}"))
    ]


def with_sweeper_plugin(arguments: Sequence[str], composer: Composer) -> Composition | None:
    """Returns the composed config if the arguments choose a sweeper other than Hydra's grid, and otherwise None."""
    files = {key: text for key, text in map(split_override, arguments) if key in ("experiment", "hydra/sweeper")}
    if "," in files.get("experiment", "") or (not files and composer.config_name == "config"):
        return None
    composition = composer.compose(files)
    return composition if composition.hydra.sweeper._target_ != BASIC_SWEEPER else None

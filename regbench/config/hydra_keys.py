"""Hydra's own settings. Those that regbench would not heed are refused, so that none is silently ignored."""

from omegaconf import DictConfig, OmegaConf

from regbench.errors import BadInput

# For each setting: the values that are harmless, and the advice to give when it has any other.
NOT_HEEDED: dict[str, tuple[tuple[object, ...], str]] = {
    "job.env_set": (({},), "Set the variables in your shell."),
    "job.chdir": ((None, False), "A run never changes the working directory."),
    "output_subdir": ((".hydra",), "A run keeps its config in .hydra."),
    "verbose": ((False,), "A run logs to its train.log."),
    "callbacks": (({},), "Use the Python API, or a regularizer's stages."),
}
LOGGING = ("hydra/job_logging", "hydra/hydra_logging")


def check_heeded(hydra: DictConfig) -> None:
    for key, (harmless, advice) in NOT_HEEDED.items():
        node = OmegaConf.select(hydra, key)
        if (OmegaConf.to_container(node) if OmegaConf.is_config(node) else node) not in harmless:
            raise BadInput(f"hydra.{key} would have no effect, so leave it out. {advice}")
    for group in LOGGING:
        if hydra.runtime.choices[group] not in ("default", "none", "disabled"):
            raise BadInput(f"{group} would have no effect, so leave it out. A run logs to its train.log.")

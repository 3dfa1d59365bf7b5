"""The Hydra launcher, through which a sweeper plugin sends its runs to a sweep and gets their dev figures."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from regbench.config.compose import Composer, own_hydra
from regbench.config.launchers import OURS, chosen_launcher
from regbench.config.overrides import check_size, format_value, parse_overrides, split_override
from regbench.config.request import RunSpec, describe, expand
from regbench.errors import BadInput
from regbench.runs.result import Result, read_result
from regbench.studies.study import Study, open_study


class SweepLauncher(Launcher):
    """A Hydra launcher whose task function takes a whole batch of runs, where the usual one takes one config."""

    # Hydra takes plugins only from `hydra_plugins`. The class just claims to be there, since one that was installed
    # there would load in every Hydra program.
    __module__ = OURS.rpartition(".")[0]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.train: Callable[[Sequence[Sequence[str]]], list[JobReturn]] = task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self.train(job_overrides)


class PluginSweep:
    """A sweep whose runs a sweeper plugin chooses."""

    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self.composer = composer
        try:
            with own_hydra():
                self.loader = GlobalHydra.instance().config_loader()
                overrides = [*composer.search_path, *_as_hydra_takes(arguments, composer)]
                self.config = self.loader.load_configuration(composer.config_name, overrides, RunMode.MULTIRUN)
        except (HydraException, OmegaConfBaseException) as error:
            raise _refusal(error) from error
        HydraConfig.instance().set_config(self.config)
        self.launcher = chosen_launcher(self.config.hydra)
        self.typed = [argument for argument in arguments if not split_override(argument)[0].startswith("hydra")]
        self.folder = next(
            (str(d) for d in (self.config.hydra.sweep.dir, self.config.hydra.run.dir) if d != "auto"), None
        )
        self.label = str(self.config.name or self.config.hydra.runtime.choices["hydra/sweeper"])

    def run(self) -> Path:
        with open_study("sweep", self.folder, self.label, self.launcher) as study:
            self._sweep(study)
            return study.folder

    def _sweep(self, study: Study) -> None:
        with flag_override(self.config.hydra, ["readonly", "struct"], False):
            self.config.hydra.sweep.dir = str(study.folder)
            self.config.hydra.launcher = {"_target_": OURS}
        sys.modules[SweepLauncher.__module__] = sys.modules[__name__]
        Plugins.instance().register(SweepLauncher)
        try:
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=HydraContext(self.loader, Callbacks(self.config)),
                task_function=lambda batch: self._train(study, batch),
                config=self.config,
            )
            sweeper.sweep(list(self.config.hydra.overrides.task))
        except (HydraException, OmegaConfBaseException) as error:
            raise _refusal(error) from error

    def _train(self, study: Study, batch: Sequence[Sequence[str]]) -> list[JobReturn]:
        check_size(len(study.manifest.runs) + len(batch))
        specs = [self._spec(overrides) for overrides in batch]
        if any(spec.config["refit"] for spec in specs):
            raise BadInput("refit=true leaves no dev figure for the sweeper. Leave it out, and refit the best run.")
        checked = study.check(specs)
        self._check_direction(checked.results[0])
        figures = [_figure(read_result(folder)) for folder in study.train(specs, checked)]
        return [
            JobReturn(overrides, OmegaConf.create(spec.config), status=JobStatus.COMPLETED, _return_value=figure)
            for overrides, spec, figure in zip(batch, specs, figures, strict=True)
        ]

    def _spec(self, overrides: Sequence[str]) -> RunSpec:
        groups = self.composer.catalogue.groups
        values = {key: one for key, (one,) in parse_overrides(overrides, groups, multirun=False)}
        files = {key: value for key, value in values.items() if key in groups}
        absent = groups["reg"].keys() - self.composer.compose(files).config["reg"].keys()
        skipped = tuple(f"reg.{name}." for name in absent)  # a value applies to the runs that have its regularizer
        own = [override for override in overrides if not split_override(override)[0].startswith(skipped)]
        (spec,) = expand([*own, *(["hydra.mode=RUN"] if "experiment" in files else [])], composer=self.composer).runs
        fixed = {key for key, text in map(split_override, self.typed) if not set(text) & set(",(")}
        swept = {key: value for key, value in values.items() if key not in fixed and not key.startswith(skipped)}
        rounded = {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in swept.items()}
        return replace(spec, label=describe(rounded, swept))

    def _check_direction(self, result: Result) -> None:
        direction = self.config.hydra.sweeper.get("direction")
        wanted = "maximize" if result["higher_is_better"] else "minimize"
        if direction is not None and getattr(direction, "name", direction) != wanted:
            raise BadInput(
                f"The sweeper would seek the worst dev {result['metric']}. Set hydra.sweeper.direction={wanted}."
            )


def _as_hydra_takes(arguments: Sequence[str], composer: Composer) -> list[str]:
    """Rewrites the arguments in the form that Hydra takes.

    The stacks become one `reg` argument of lists, and keys get `++`, since only some of the stacks may hold them.
    """
    stacks = [argument for argument in arguments if split_override(argument)[0] == "reg"]
    axes = parse_overrides(stacks, composer.catalogue.groups, multirun=True)
    words = [f"reg={','.join(format_value(list(stack)) for stack in axis.values)}" for axis in axes]
    for argument in arguments:
        key, text = split_override(argument)
        if key.startswith("hydra"):
            words.append(argument)
        elif key != "reg":
            words.append(f"{'' if key in composer.catalogue.groups else '++'}{key}={text}")
    return words


def _figure(result: Result) -> float:
    """Returns the run's dev figure. A failed run gets the worst one, since an error would end the whole search."""
    figure = result["metrics"].get("dev", {}).get(result["metric"])
    if figure is not None:
        return figure
    if not result["higher_is_better"]:
        return math.inf
    return 0.0 if result["metric"].endswith("accuracy") else -math.inf


def _refusal(error: Exception) -> BadInput:
    return BadInput(f"Hydra refuses this sweep: {' '.join(str(error).partition('Config search path')[0].split())}")

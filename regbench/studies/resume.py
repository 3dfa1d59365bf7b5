"""Finishes a run or a study that was interrupted. What has finished is left alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from regbench.config.keys import PATH_KEY
from regbench.config.launchers import commands_in
from regbench.config.own_code import find_code_of
from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.files import user_path
from regbench.runs.alone import run_with_advice, saved_spec
from regbench.runs.folder import working_in
from regbench.runs.identity import check_same_inputs, input_hashes
from regbench.runs.record import unfinished_result
from regbench.runs.result import RESULT, Result, is_settled, result_so_far
from regbench.runs.team import check_shares_alike
from regbench.runs.trust import check_trusted, untrusted_source
from regbench.studies.manifest import read_manifest
from regbench.studies.study import at_work
from regbench.training.prepare import prepare

# Each of these modules has a function `carry_on(study)`, which takes a study from wherever it stands to its end.
MODULES = {
    "sweep": "sweep",
    "experiment": "experiment",
    "comparison": "comparison",
    "tuning": "tuning",
    "policy search": "policy.run",
}


@dataclass(frozen=True)
class Resumption:
    changes: Mapping[str, Any]  # new values of keys that leave a run the same run, such as `device` and `dataset.path`
    trust: bool = False
    here: bool = False  # whether a cluster's study is to go on locally
    typed: Sequence[str] = ()  # the command's arguments

    def apply(self, folder: Path, specs: Sequence[RunSpec], commands: Sequence[str] = ()) -> list[RunSpec]:
        """Returns the saved specs with the changes applied and, without trust, checked and made safe to load."""
        specs = [spec.with_values(self._changes_to(spec)) for spec in specs]
        if self.trust:
            find_code_of(word for spec in specs for word in spec.overrides)
            return specs
        check_trusted(folder, (spec.config for spec in specs), commands)
        typed = [key.removeprefix("dataset.") for key in self.changes]
        sources = [untrusted_source(spec.config["dataset"], typed, spec.config["refit"]) for spec in specs]
        return [
            replace(spec, config=spec.config | {"dataset": node}) for spec, node in zip(specs, sources, strict=True)
        ]

    def _changes_to(self, spec: RunSpec) -> dict[str, Any]:
        return {
            key: str(user_path(value).absolute()) if PATH_KEY.fullmatch(key) else value
            for key, value in self.changes.items()
            if "." not in key or key.removeprefix("dataset.") in spec.config["dataset"]
        }


def resume_run(folder: Path, how: Resumption) -> Result:
    result = result_so_far(folder)
    if result and is_settled(result, folder):  # this needs no lock, which a read-only folder cannot give
        return result
    with working_in(folder):
        result = result_so_far(folder)
        if result and is_settled(result, folder):
            return result
        with _as_saved(folder / RESULT):
            (spec,) = how.apply(folder, [saved_spec(folder)])
            plan = prepare(spec.config)
        check_same_inputs(input_hashes(result) if result else {}, unfinished_result(spec, plan))
        check_shares_alike(plan)
        return run_with_advice(spec, plan, folder)


def resume_study(file: Path, how: Resumption) -> None:
    with working_in(file.parent):
        manifest = read_manifest(file)
        for line in manifest.logged()[-1:]:  # the log is written more often than the manifest
            manifest.started -= max(line.get("ended", 0) - manifest.seconds, 0)
        if how.here:
            manifest.launcher = {"kind": "workers"}
        listed = [*manifest.templates, *manifest.runs]
        with _as_saved(file):
            specs = how.apply(file.parent, [each.spec for each in listed], commands_in(manifest.launcher))
            for each, spec in zip(listed, specs, strict=True):
                each.spec = _with_moved_teacher(spec, file.parent)
            with at_work(manifest, how.typed) as study:
                import_module(f"regbench.studies.{MODULES[manifest.kind]}").carry_on(study)


def _with_moved_teacher(spec: RunSpec, folder: Path) -> RunSpec:
    """Points the spec at the teacher in the study's folder, if the teacher has moved along with that folder."""
    before = Path(spec.config["reg"].get("distill", {}).get("teacher", "."))
    now = folder.absolute() / before.name
    return spec.with_values({"reg.distill.teacher": str(now)}) if now.is_dir() and not before.exists() else spec


@contextmanager
def _as_saved(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{file} is damaged: it is not what regbench writes ({error!r}).") from error

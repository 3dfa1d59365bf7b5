"""The report that a study ends with, whatever its kind."""

from pathlib import Path

from regbench.errors import BadInput, Unfinished
from regbench.report.sections import Report
from regbench.report.study import study
from regbench.report.tuning import tuning_report
from regbench.runs.result import result_so_far
from regbench.studies.manifest import Manifest, manifest_file, read_manifest


def report_of(folder: Path, every_metric: bool = False) -> Report:
    """Returns a study's report, and writes nothing. Any other folder is reported as `regbench report` would."""
    file = manifest_file(folder)
    manifest = read_manifest(file) if file else None
    if manifest and manifest.kind == "tuning" and manifest.state["winner"]:
        return tuning_report(folder, manifest.state, manifest.trials())
    is_ablation = bool(manifest and manifest.state.get("ablation") and _has_every_row(manifest))
    try:
        return study([folder], every_metric=every_metric, ablation=is_ablation)
    except BadInput:
        if not is_ablation:
            raise
        return study([folder], every_metric=every_metric)  # it has grown into something else


def closing_report(folder: Path, trust: bool, every_metric: bool = False) -> Report | None:
    """Returns the report that a study ends with, or None if no run could write a result.

    An experiment first scores its models and writes its page.
    """
    file = manifest_file(folder)
    manifest = read_manifest(file) if file else None
    if manifest and manifest.kind == "comparison" and not manifest.runs:
        reason = next((cell["refusal"] for cell in manifest.state["cells"] if "refusal" in cell), "")
        raise Unfinished(f"No trial finished. {reason}")
    if manifest and manifest.kind != "tuning" and not any(result_so_far(folder / run.folder) for run in manifest.runs):
        return None
    if manifest and manifest.kind == "experiment":
        from regbench.studies.exhibits import present  # it draws, and matplotlib is slow to import
        from regbench.studies.experiment import read_experiment

        return present(folder, read_experiment(manifest.state), trust)
    return report_of(folder, every_metric)


def _has_every_row(manifest: Manifest) -> bool:
    return all(result_so_far(manifest.folder / run.folder) for run in manifest.runs)

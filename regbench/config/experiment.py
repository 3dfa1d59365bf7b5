"""The `study` node of an experiment file: what to do around its sweep. It is no part of any run's config."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from regbench.errors import BadInput
from regbench.files import write_json
from regbench.settings import NonNegative, build

STUDY = "study.json"  # in the sweep's folder, so that a resumed experiment ends with its page too
TEACHER = "teacher"  # the folder of its run, among the sweep's


@dataclass(frozen=True)
class StudyKeys:
    title: str | None = None
    claim: str = ""
    teacher: list[str] = field(default_factory=list)  # overrides of a run that trains first, for `distill`
    evaluate: bool = False  # `regbench eval` on every run
    pgd: list[NonNegative] = field(default_factory=list)  # and under attack, at these radii
    baseline: str | None = None  # as `regbench report` takes it
    ablation: bool = False
    metric: str | None = None
    plot: list[str] = field(default_factory=list)
    extras: list[Literal["fits", "attacks", "costs"]] = field(default_factory=list)
    command: str = ""  # that started it


def study_keys(node: Any) -> StudyKeys:
    if not isinstance(node, Mapping):
        raise BadInput(f"study={node} will not do: it must hold keys, such as title and claim.")
    return build("study", StudyKeys, node)


def write_study(folder: Path, keys: StudyKeys) -> None:
    write_json(folder / STUDY, asdict(keys))


def read_study(folder: Path) -> StudyKeys:
    try:
        return study_keys(json.loads((folder / STUDY).read_bytes()))
    except (OSError, ValueError) as error:
        raise BadInput(f"{folder / STUDY} is damaged. For the table, run: regbench report {folder}") from error

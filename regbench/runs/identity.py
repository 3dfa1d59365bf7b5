"""Defines when two runs are the same. Grouping, reuse, resuming and finding repeats all go by this alone."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from regbench.config.keys import PATH_KEY, flatten, override_key
from regbench.errors import BadInput
from regbench.models import MODEL
from regbench.runs.result import Result

Identity = frozenset[tuple[str, Any]]

REPLICATES = ("seed", "dataset.fold")  # the runs of one group differ in these alone
WHERE_IT_RAN = ("name", "device", "threads", "workers", "dataset.loader_workers")
PLACES = ("dataset.root", "dataset.path", "dataset.dev_path", "dataset.test_path")  # the data's hash replaces these


def settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flattens a config into the dotted keys that a user would type, with values that can be hashed."""
    return {key.removesuffix(".choice"): _hashable(value) for key, value in flatten(config) if value != {}}


def telling_settings(result: Result) -> dict[str, Any]:
    """Returns the settings that can set a run's group apart.

    Precision counts only if it was typed, since otherwise it follows the hardware.
    """
    left_out = {*REPLICATES, *WHERE_IT_RAN, "precision"} - ({"precision"} & set(map(override_key, result["overrides"])))
    return {key: value for key, value in settings_of(result["config"]).items() if key not in left_out}


def group_identity(result: Result) -> Identity:
    """Returns what a run shares with its other seeds and folds. Data, files and code count by their content."""
    settings = {key: value for key, value in telling_settings(result).items() if key not in PLACES}
    return frozenset((settings | content_hashes(result) | {"data": data_identity(result)}).items())


def run_identity(result: Result) -> str:
    """Returns a hash that is the same for two runs only if they would train alike."""
    settings = settings_of(result["config"])
    replicate = [settings.get(key) for key in REPLICATES]
    return xxh3_64_hexdigest(ascii([sorted(group_identity(result), key=ascii), replicate]).encode())


def data_identity(result: Result) -> str:
    """Returns the hash of the run's data, which all the folds of one k-fold share."""
    has_folds = result["config"]["dataset"].get("folds")
    return str(result["data"].get("source_hash") if has_folds else result["environment"].get("data_hash"))


def content_hashes(result: Result) -> dict[str, str]:
    """Returns the hashes of the files and the user's code that the run's keys name, by key."""
    return result["environment"].get("file_hashes", {}) | result["environment"].get("code_hashes", {})


def input_hashes(result: Result) -> dict[str, str]:
    """Returns the hashes of the data and the files that the run reads."""
    environment = result["environment"]
    data = {key: environment[key] for key in ("data_hash", "names_hash") if key in environment}
    return data | environment.get("file_hashes", {})


def check_same_inputs(before: Mapping[str, str], now: Result) -> None:
    """Refuses to go on if the data, teacher, policy or pictures have changed since the run or study began."""
    dataset = now["config"]["dataset"]
    for key, value in input_hashes(now).items():
        if before.get(key, value) != value:
            what = f"The data in {dataset.get('path') or dataset['choice']}" if "_hash" in key else f"The file of {key}"
            raise BadInput(f"{what} has changed since this began. Put it back as it was, or start afresh.")


def file_hashes(config: Mapping[str, Any]) -> dict[str, str]:
    """Hashes the files and folders that the model's and the regularizers' keys name, and returns the hashes by key."""
    named = flatten({"model": config["model"], "reg": config["reg"]})
    paths = {key: Path(value) for key, value in named if isinstance(value, str) and not key.endswith("_target_")}
    files = {key: tuple(_files(path, is_ours=bool(PATH_KEY.fullmatch(key)))) for key, path in paths.items()}
    return {key: _hash_files(found, _states(found)) for key, found in files.items() if found}


def _files(path: Path, is_ours: bool) -> Iterator[Path]:
    """Yields the files that a key's value names.

    A key of the user's own is not known to be a path, so it counts only if it names a file with an extension.
    """
    if not (path.is_absolute() if is_ours else path.suffix and len(path.name) < 100):
        return
    if (path / MODEL).is_file():
        yield path / MODEL
    elif path.is_dir() and is_ours:
        yield from sorted(file for file in path.rglob("*") if file.is_file() and not file.name.startswith("."))
    elif path.is_file():
        yield path


def _states(files: tuple[Path, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in map(Path.stat, files))


@lru_cache(maxsize=16)
def _hash_files(files: tuple[Path, ...], states: object) -> str:
    digest = xxh3_64()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return json.dumps(value, sort_keys=True) if isinstance(value, dict) else value

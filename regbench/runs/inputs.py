"""A run goes on only with the data, teacher and policy that it began with."""

from pathlib import Path

from xxhash import xxh3_64_hexdigest

from regbench.config.compose import Config, flatten
from regbench.config.overrides import PATH_KEY
from regbench.errors import BadInput


def file_hashes(config: Config) -> dict[str, str]:
    """Of the files that its regularizers read, by key."""
    given = {key: Path(str(value)) for key, value in flatten(config["reg"], "reg.") if PATH_KEY.fullmatch(key)}
    files = {key: path / "model.pt" if path.is_dir() else path for key, path in given.items() if path.is_absolute()}
    return {key: xxh3_64_hexdigest(file.read_bytes()) for key, file in files.items() if file.is_file()}


def check_same_files(config: Config, before: dict[str, str]) -> None:
    for key, now in file_hashes(config).items():
        if before.get(key, now) != now:
            raise _changed(f"The file of {key}")


def check_same_data(config: Config, hash_before: str, hash_now: str) -> None:
    if hash_before != hash_now:
        raise _changed(f"The data in {config['dataset'].get('path') or config['dataset']['choice']}")


def _changed(what: str) -> BadInput:
    return BadInput(f"{what} has changed since this began. Put it back as it was, or start afresh.")

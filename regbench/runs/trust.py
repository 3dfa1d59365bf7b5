"""Guards against a saved config that may be someone else's.

Without --trust, such a config runs no code, and cannot have outside files written or shown.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from regbench.config.own_code import needing_trust
from regbench.data.loading import load_data
from regbench.data.named import is_downloaded
from regbench.errors import BadInput
from regbench.wording import command


def check_trusted(folder: Path, configs: Iterable[Mapping[str, Any]], commands: Sequence[str] = ()) -> None:
    if code := [*needing_trust(configs), *commands]:
        raise BadInput(f"{folder} names code from outside regbench: {code[0]!r}. If you trust the folder, add --trust.")


def untrusted_source(node: Mapping[str, Any], typed: Iterable[str], refit: bool) -> dict[str, Any]:
    """Returns the `dataset` node, made safe to load. `typed` are its keys that the user has just given."""
    node, typed = dict(node), set(typed)
    if "root" not in typed and node.get("root") and not is_downloaded(node.get("name"), node["root"]):
        node["root"] = None  # downloads and decoded images go to the user's own cache
    if "path" not in typed and "target" in node and Path(str(node.get("path"))).is_file():
        try:
            load_data(node, refit)
        except BadInput as error:  # its message may quote the file, which could be any file of the user's
            raise BadInput(
                f"{node['path']} has changed, and cannot be read as the run read it. "
                "To see why, give it as dataset.path=, or add --trust."
            ) from error
    return node


def resume_command(
    folder: Path, configs: Sequence[Mapping[str, Any]], commands: Sequence[str] = (), typed: Sequence[str] = ()
) -> str:
    """Returns the command that resumes the work in this folder.

    `typed` are the arguments of a `resume` that is under way, such as a new dataset.path, which no file keeps.
    """
    if typed:
        return command("regbench", "resume", *typed)
    needs_trust = commands or needing_trust(configs) or any(config["dataset"].get("root") for config in configs)
    return command("regbench", "resume", folder, *(["--trust"] if needs_trust else []))

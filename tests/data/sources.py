"""Builds sources from the packaged config files, as the command line does."""

from importlib.resources import files

import yaml

from regbench.data.source import Source
from regbench.settings import instantiate


def node(choice, **keys):
    common, own = (
        yaml.safe_load((files("regbench_conf") / "dataset" / f"{name}.yaml").read_bytes())
        for name in ("_splits", choice)
    )
    del own["defaults"]
    given = {key: str(value) if hasattr(value, "exists") else value for key, value in keys.items()}
    return common | own | given


def source(choice, **keys):
    return instantiate("dataset", node(choice, **keys), Source)


def load(choice, refit=False, **keys):
    return source(choice, **keys).load(refit=refit)

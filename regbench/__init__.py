"""Which regularizers help this model on this data, and by how much?"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from regbench.errors import BadInput, Unfinished
from regbench.spinning import limit_spinning

if TYPE_CHECKING:
    from regbench.api.functions import ablate, compare, sweep, train, tune
    from regbench.api.results import Results, Run, results
    from regbench.models.saved import load
    from regbench.regularizers import Regularizer

__all__ = [
    "BadInput",
    "Regularizer",
    "Results",
    "Run",
    "Unfinished",
    "ablate",
    "compare",
    "load",
    "results",
    "sweep",
    "train",
    "tune",
]

# Importing torch takes seconds, and most commands can answer without it. So each name is imported at its first use.
MODULES = {
    **dict.fromkeys(["train", "sweep", "compare", "ablate", "tune"], "api.functions"),
    **dict.fromkeys(["results", "Results", "Run"], "api.results"),
    "load": "models.saved",
    "Regularizer": "regularizers",
}
# That import makes a few hundred thousand objects that live for good, and collecting among them is wasted time.
IMPORT_THRESHOLDS = (200_000, 20, 100)

limit_spinning()


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module 'regbench' has no attribute {name!r}")
    thresholds = gc.get_threshold()
    gc.set_threshold(*IMPORT_THRESHOLDS)
    try:
        return getattr(import_module(f"regbench.{MODULES[name]}"), name)
    finally:
        gc.set_threshold(*thresholds)


def __dir__() -> list[str]:
    return __all__

"""Which regularizers help this model on this data, and by how much?"""

import gc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regbench.models.saved import load

__all__ = ["load"]

# Importing torch makes a few hundred thousand objects that live for good, and collecting among them is wasted time.
IMPORT_THRESHOLDS = (200_000, 20, 100)


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and most commands can answer without it.
    if name == "load":
        thresholds = gc.get_threshold()
        gc.set_threshold(*IMPORT_THRESHOLDS)
        try:
            from regbench.models.saved import load
        finally:
            gc.set_threshold(*thresholds)
        return load
    raise AttributeError(f"module 'regbench' has no attribute {name!r}")

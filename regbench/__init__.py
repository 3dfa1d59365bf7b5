"""Which regularizers help this model on this data, and by how much?"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regbench.models.saved import load

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and most commands can answer without it.
    if name == "load":
        from regbench.models.saved import load

        return load
    raise AttributeError(f"module 'regbench' has no attribute {name!r}")

"""Intercepts the torch functions that a model calls directly, where there is no layer to put a hook on."""

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from torch.overrides import TorchFunctionMode

# These modules stand between a model's code and the function that it calls, and vary with the hooks in place.
GO_BETWEENS = (
    "torch.nn.modules.module",
    "torch.nn.functional",
    "torch.overrides",
    "regbench.models.openings",
    __name__,
)


class Line(NamedTuple):
    module: str  # a Python module
    function: str
    number: int


class Address(NamedTuple):
    """Identifies one call, so that it is found again in a later forward pass, whatever a regularizer has added."""

    name: str  # of the torch function
    callers: tuple[Line, ...]  # the innermost first
    repeat: int  # how many calls of the pass, this one included, have had the same name and callers

    @property
    def caller(self) -> tuple[str, str]:
        """The module and the name of the model's function that made the call."""
        return self.callers[0][:2] if self.callers else ("", "")


class Watcher(TorchFunctionMode, ABC):
    """Inside `with`, each call of a torch function goes to `handle`. One watcher serves one forward pass."""

    def __init__(self, root: CodeType) -> None:
        """Takes `root`, the code of the outermost `forward`, at which each list of callers ends."""
        self.root = root
        self.repeats: Counter[tuple[str, tuple[Line, ...]]] = Counter()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(getattr(func, "__name__", ""), func, args, kwargs or {})

    @abstractmethod
    def handle(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Stands in for `function(*args, **kwargs)`. The calls that it makes itself are not watched."""

    def address(self, name: str) -> Address:
        """Returns the address of the call that is being handled."""
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "__torch_function__":
            frame = frame.f_back
        lines = []
        while frame and frame.f_code is not self.root:
            if (module := frame.f_globals.get("__name__", "")) not in GO_BETWEENS:
                lines.append(Line(module, frame.f_code.co_qualname, frame.f_lineno))
            frame = frame.f_back
        callers = tuple(lines)
        self.repeats[name, callers] += 1
        return Address(name, callers, self.repeats[name, callers])


def works_in_place(name: str, kwargs: dict[str, Any]) -> bool:
    """Whether the call overwrites its first argument."""
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__")) or bool(kwargs.get("inplace"))

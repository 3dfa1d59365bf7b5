"""The keys of `dataset=csv` that decide how a table is read."""

from dataclasses import dataclass, field
from typing import Literal

from regbench.data.schema import TaskName
from regbench.data.tables.columns import Spelling
from regbench.settings import Auto, Count


@dataclass(frozen=True, kw_only=True)
class TableKeys:
    task: Auto | TaskName
    target: str | list[str]
    group: str | None
    time: str | None = "auto"
    text: str | None = "auto"
    max_tokens: Count = 256
    drop: list[str]
    keep: list[str] = field(default_factory=list)
    categorical: list[str]
    numeric: list[str]
    max_categories: Count
    missing_target: Literal["auto", "drop", "label", "refuse"]
    outliers: Literal["clip", "keep"] = "clip"
    case_sensitive: bool
    header: Auto | bool
    delimiter: Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]
    encoding: str
    decimal: Literal["auto", "point", "comma"]
    dates: Literal["auto", "day_first", "month_first"]
    sheet: str | None
    legacy: bool = False

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.case_sensitive, by_value=self.legacy)

    def named(self, key: str) -> str | None:
        """Returns the column that `group`, `time` or `text` names, unless it is auto or none."""
        return None if getattr(self, key) in (None, "", "auto", "none") else getattr(self, key)

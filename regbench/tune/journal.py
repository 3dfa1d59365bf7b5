"""A tuning's folder: `tune.json` says what was asked and how far it has got, and `trials.jsonl` has a line a trial."""

import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from regbench.config.request import RunSpec
from regbench.errors import BadInput, check_format
from regbench.files import write_json
from regbench.runs.folder import TRIALS, TUNING
from regbench.tune.space import Setting, Space, Span
from regbench.tune.trial import Trial

FORMAT = 1


@dataclass
class Journal:
    folder: Path
    space: Space
    budget: float | None  # seconds
    most_trials: int | None
    started: float  # by the monotonic clock, had there been no interruption
    threads: int | None = None  # the most that `threads=auto` gives a run, once the workers are laid out
    finalists: dict[str, int] = field(default_factory=dict)  # each one's trial, once the search is over
    seeds: int = 0  # the fresh ones that have been begun
    winner: str | None = None
    trials: dict[int, Trial] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def ranked(self) -> list[Trial]:
        """The finished trials, best first."""
        finished = (trial for trial in self.trials.values() if trial.status == "finished")
        return sorted(finished, key=lambda trial: (-trial.merits[-1], trial.number))

    def setting_of(self, finalist: str) -> Setting:
        return self.trials[self.finalists[finalist]].setting

    def save(self) -> None:
        state = {
            key: getattr(self, key) for key in ("budget", "most_trials", "threads", "finalists", "seeds", "winner")
        }
        write_json(
            self.folder / TUNING, {"format": FORMAT, "seconds": self.seconds, **state, "space": asdict(self.space)}
        )

    def add(self, trial: Trial) -> None:
        self.trials[trial.number] = trial
        with (self.folder / TRIALS).open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(trial) | {"ended": round(self.seconds, 3)}) + "\n")

    def read_trials(self) -> None:
        """A search that goes on runs again the trials that failed, and one whose line a crash cut short."""
        path = self.folder / TRIALS
        whole = path.read_bytes().rpartition(b"\n") if path.exists() else (b"", b"", b"")
        try:
            for line in map(json.loads, whole[0].splitlines()):
                self.started = min(self.started, time.monotonic() - line.pop("ended"))
                trial = Trial(**line)
                _check_numbers(value for key, value in trial.setting.items() if key in self.space.spans)
                if trial.status != "failed" or self.finalists:
                    self.trials[trial.number] = trial
            if self.finalists.values() - self.trials.keys():
                raise KeyError
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{path} is damaged: it is not what regbench tune writes.") from error
        if whole[2]:
            with path.open("r+b") as file:
                file.truncate(len(whole[0] + whole[1]))


def read_journal(folder: Path) -> Journal:
    """Without its trials."""
    try:
        saved = json.loads((folder / TUNING).read_bytes())
        check_format(folder / TUNING, saved.pop("format"), FORMAT)
        space = saved.pop("space")
        space |= {"spec": RunSpec(**space["spec"]), "spans": {key: Span(*span) for key, span in space["spans"].items()}}
        journal = Journal(folder, Space(**space), started=time.monotonic() - saved.pop("seconds"), **saved)
        if not all(map(str.isidentifier, journal.finalists)):  # they name folders
            raise ValueError(journal.finalists)
        _check_numbers(end for span in journal.space.spans.values() for end in (span.low, span.high, span.usual))
    except BadInput:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{folder / TUNING} is damaged: it is not the JSON that regbench tune writes.") from error
    return journal


def _check_numbers(values: Iterable[object]) -> None:
    """They go into a config after it has been checked for code, so none may name a class or say to trust a file."""
    if any(type(value) not in (int, float) for value in values):
        raise TypeError

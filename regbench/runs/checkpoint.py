"""A run's state between two epochs. It is saved by the clock, since an epoch can be shorter than a save."""

import time
from pathlib import Path
from typing import Any

import torch

from regbench.files import is_sound_archive, replacing
from regbench.runs.result import CHECKPOINT, FORMAT
from regbench.training.state import State

SECONDS_BETWEEN_SAVES = 2.0
MOST_TIME_SAVING = 0.02  # as a share of the run's time


class Checkpoints:
    def __init__(self, folder: Path, identity: str) -> None:
        self.file, self.identity = folder / CHECKPOINT, identity
        self.due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def read(self, model_is_packaged: bool) -> dict[str, Any] | None:
        """Returns the checkpoint, with its `state` and `seconds`, or None if it is missing, damaged or another run's.

        Without one the run starts over, and reaches the same result.
        """
        try:
            saved = torch.load(self.file, map_location="cpu", weights_only=True)
            # Format 1 did not name its run, and ordered the optimizer state differently for models not packaged here.
            is_ours = model_is_packaged if saved["format"] == 1 else saved["identity"] == self.identity
        except Exception:  # damage shows as almost any error
            return None
        return saved if is_ours and is_sound_archive(self.file) else None

    def save_if_due(self, state: State, seconds: float) -> None:
        started = time.monotonic()
        if started >= self.due and not state.finished:
            content = {"format": FORMAT, "identity": self.identity, "state": state.state_dict(), "seconds": seconds}
            with replacing(self.file) as file:
                torch.save(content, file)
            self.due = started + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / MOST_TIME_SAVING)

    def discard(self) -> None:
        self.file.unlink(missing_ok=True)

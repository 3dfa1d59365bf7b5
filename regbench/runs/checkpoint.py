"""A run's state between two epochs, saved by the clock: an epoch can be shorter than a save."""

import time
from pathlib import Path
from typing import Any

import torch

from regbench.files import replacing
from regbench.runs.result import FORMAT
from regbench.training.state import State

CHECKPOINT = "checkpoint.pt"
SECONDS_BETWEEN_SAVES = 2.0
MOST_TIME_SAVING = 0.02  # of the run's


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.file = folder / CHECKPOINT
        self.due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def read(self) -> dict[str, Any] | None:
        """Its `state` and `seconds`. Without a sound one the run starts over, and comes to the same result."""
        try:
            saved = torch.load(self.file, map_location="cpu", weights_only=True)
            return saved if saved["format"] == FORMAT else None
        except Exception:  # damage shows as almost any error
            return None

    def save_if_due(self, state: State, seconds: float) -> None:
        started = time.monotonic()
        if started >= self.due and not state.finished:
            with replacing(self.file) as file:
                torch.save({"format": FORMAT, "state": state.state_dict(), "seconds": seconds}, file)
            self.due = started + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / MOST_TIME_SAVING)

    def discard(self) -> None:
        self.file.unlink(missing_ok=True)

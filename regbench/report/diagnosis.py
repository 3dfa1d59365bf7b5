"""Whether one run overfits or underfits, and what to try next."""

import numpy as np

from regbench.config.keys import override_key, regularizer_of
from regbench.report.runs import Run
from regbench.wording import command

CLEAR_GAP = 1.15  # dev's loss over train's
CLEAR_RISE = 1.05  # dev's last loss over its lowest
STILL_FALLING = 0.97  # train's last loss over that of halfway
NEARLY_NO_LOSS = 0.02  # in nats, or in the target's variance
LONGER = 3


def diagnosis(run: Run) -> str | None:
    """Says in one line how well the run fits and what to try next. Returns None without a train and a dev loss."""
    train, dev = (run.scores[split].get("loss") for split in ("train", "dev"))
    if train is None or dev is None or min(train, dev) < 0:
        return None
    dev_curve, train_curve = (run.curves.get(f"loss/{split}", np.array([np.nan])) for split in ("dev", "train"))
    if dev < NEARLY_NO_LOSS and run.result["config"].get("loss") is None:
        return f"It fits well: dev's loss is only {dev:.2g}. To look closer: {command('regbench', 'eval', run.folder)}"
    if dev > CLEAR_GAP * train + 2 * _error_of_gap(run):
        return f"It overfits: the loss is {dev:.3g} on dev and {train:.3g} on train. {_comparing(run)}"
    if dev > CLEAR_RISE * dev_curve.min() and train < train_curve[dev_curve.argmin()]:
        return f"It overfits: dev's loss has risen since epoch {dev_curve.argmin() + 1}. {_comparing(run)}"
    if dev > CLEAR_GAP * train:
        return f"It may overfit: the loss is {dev:.3g} on a small dev and {train:.3g} on train. {_comparing(run)}"
    words = _overrides_without(run, "epochs", "steps")
    longer = command("regbench", "train", *words, f"epochs={LONGER * run.result['config']['epochs']}")
    if len(train_curve) < 4 or train < STILL_FALLING * train_curve[len(train_curve) // 2 - 1]:
        return f"It underfits: dev is about as good as train, and train has not levelled off. Train longer: {longer}"
    tuning = command("regbench", "tune", *_overrides_without(run, "reg", "optimizer.lr", "epochs", "steps"))
    return (
        "It underfits, or has learned all there is: dev is about as good as train, and train has stopped improving. "
        f"Try a larger model, or search the learning rate: {tuning}"
    )


def _error_of_gap(run: Run) -> float:
    """Returns the standard error that the train-dev gap would have if train's examples were like dev's."""
    examples = run.examples(["dev"], ["loss"])
    if not examples:
        return 0.0
    losses = examples["dev"]["loss"]
    return float(losses.std() / np.sqrt(len(losses)))


def _comparing(run: Run) -> str:
    config = run.result["config"]
    rows = ["weight_decay", "l1"] if config["model"]["choice"] == "linear" else ["dropout", "weight_decay", "mixup"]
    own = [
        word
        for word in _overrides_without(run, "seed", "optimizer.lr", "epochs", "steps")
        if not regularizer_of(override_key(word)) and override_key(word) != "reg"
    ]
    return f"To see what helps: {command('regbench', 'compare', *own, '+reg=' + ','.join(rows))}"


def _overrides_without(run: Run, *keys: str) -> list[str]:
    left_out = {*keys, "name"}
    words = [word for word in run.result["overrides"] if override_key(word) not in left_out]
    return [word for word in words if "reg" not in keys or not regularizer_of(override_key(word))]

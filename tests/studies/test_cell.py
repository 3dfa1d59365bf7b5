"""A cell's search, on a made-up surface whose best point is known."""

import math

import pytest

from regbench.config.request import expand
from regbench.studies.search.cell import Cell
from regbench.studies.search.knobs import Span, make_knob

KNOBS = [
    make_knob("optimizer.lr", Span("times", 0.01, 10), 0.05),
    make_knob("epochs", Span("times", 0.15, 5, widens=False), 20),
    make_knob("reg.dropout.p", Span("linear", 0.05, 0.7, widens=False), 0.5),
    make_knob("reg.weight_decay.lam", Span("times", 0.1, 200), 5e-4),
]


@pytest.mark.parametrize("best_p", [0.05, 0.6])
def test_it_finds_a_strength_that_is_far_from_the_default_on_either_side(best_p):
    cell = Cell("row", expand(["+reg=dropout+weight_decay"]).runs[0], KNOBS, folds=None)
    for number in range(18):
        trial = cell.trials[number] = cell.propose({"optimizer.lr": 0.03, "epochs": 10}).trial
        rate, p = trial.setting["optimizer.lr"], trial.setting["reg.dropout.p"]
        trial.status, trial.merit = "finished", -(math.log10(rate / 0.03) ** 2) / 10 - abs(p - best_p)
    assert cell.best().setting["reg.dropout.p"] == pytest.approx(best_p, abs=0.1)

"""Scores a tuning's winner beside the defaults and scikit-learn's gradient boosting, on test, over ten new seeds.

python scripts/compare_tuned.py TUNING_FOLDER...      (needs scikit-learn; only for folders that you trust)
"""

import sys
from pathlib import Path

import numpy as np
from regbench.tune.journal import read_journal
from regbench.tune.proposals import usual_setting
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import get_scorer

from regbench.data.dataset import Split
from regbench.report.statistics import over_seeds
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State

SEEDS = range(100, 110)


def ours(config: dict) -> float:
    state = State(prepare(config))
    list(train(state))
    return state.selected()[1][f"{state.plan.metric}/test"]


def boosting(config: dict) -> float:
    """With its own defaults, on the very rows that regbench's model gets."""

    def arrays(split: Split) -> tuple[np.ndarray, np.ndarray]:
        return split.stored().flatten(1).numpy(), split.targets.flatten().numpy()

    plan = prepare(config)
    kind = HistGradientBoostingClassifier if plan.data.schema.classes else HistGradientBoostingRegressor
    scorer = get_scorer({"rmse": "neg_root_mean_squared_error"}.get(plan.metric, plan.metric))
    return abs(scorer(kind(random_state=0).fit(*arrays(plan.data.train)), *arrays(plan.data.test)))


for folder in sys.argv[1:]:
    journal = read_journal(Path(folder))
    journal.read_trials()
    space, figures = journal.space, []
    for name, setting in {"defaults": usual_setting(space), "tuned": journal.setting_of(journal.winner)}.items():
        score = over_seeds([ours(space.run(setting, {"seed": seed}).config) for seed in SEEDS])
        figures.append(f"{name} {score.mean:.3f} ± {score.ci95:.3f}")
    print(f"{folder}, test {space.metric}:", *figures, f"boosting {boosting(space.run({}, {}).config):.3f}", sep="  ")

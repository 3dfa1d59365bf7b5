"""The peer of `regbench compare`: Optuna's TPE over the expert's script, with one study for each row.

Its argument is one run. It prints each row's name, and its mean test accuracy over fresh seeds.
"""

from dataclasses import replace
from statistics import fmean

import optuna

from expert import forked_workers, run
from workload import Workload, read_workloads

TRIALS, SEEDS = 18, 5
# The ranges are those of conf/tune.yaml: the ends, and whether the scale is logarithmic.
SHARED = {"lr": (5e-4, 0.5, True)}
ROWS = {
    "none": {},
    "dropout": {"dropout": (0.05, 0.7, False)},
    "mixup": {"mixup": (0.05, 4, True)},
    "weight_decay": {"weight_decay": (5e-5, 0.1, True)},
}


def best_setting(job: tuple[Workload, str]) -> Workload:
    work, name = job

    def dev_accuracy(trial: optuna.Trial) -> float:
        for key, (low, high, log) in (SHARED | ROWS[name]).items():
            trial.suggest_float(key, low, high, log=log)
        trial.suggest_int("epochs", 3, 100, log=True)
        return run(replace(work, **trial.params, dev_only=True, seed=1000))[0]

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(dev_accuracy, TRIALS)
    return replace(work, **study.best_params)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    (work,) = read_workloads()
    workers = forked_workers(work)
    chosen = workers.map(best_setting, [(work, name) for name in ROWS], 1)
    finals = [workers.map_async(run, [replace(best, seed=seed) for seed in range(SEEDS)], 1) for best in chosen]
    for name, runs in zip(ROWS, finals, strict=True):
        print(name, fmean(accuracy for accuracy, _ in runs.get()))

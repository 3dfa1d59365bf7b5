# @package reg.early_stopping
# Saves the best epoch on dev, and stops when dev no longer improves.
_target_: regbench.regularizers.course.EarlyStopping
patience: auto  # epochs without improvement: a quarter of the epochs, or half for model=tabular
monitor: auto  # the run's metric, under attack if the stack has one; or loss, accuracy, ece, rmse…
min_delta: 0.0  # the least gain that counts as an improvement

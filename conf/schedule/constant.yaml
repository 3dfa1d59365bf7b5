# The same learning rate throughout.
_target_: regbench.optim.schedules.Constant
warmup: 0.0  # share of the steps

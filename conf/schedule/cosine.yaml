# A linear warm-up, then half a cosine down to zero.
_target_: regbench.optim.schedules.Cosine
warmup: 0.1  # share of the steps

# @package reg.ema
# Scores and saves a moving average of the weights.
_target_: regbench.regularizers.averaging.EMA
decay: 0.99  # for each step

# @package reg.swa
# Scores and saves the mean of the late weights, at a level learning rate.
_target_: regbench.regularizers.averaging.SWA
start: 0.75  # share of the steps before the averaging starts

# @package reg.dropout
# Zeroes hidden units at random.
_target_: regbench.regularizers.hidden.Dropout
p: 0.5  # probability that a unit is dropped

# @package reg.dropout
# Zeroes hidden units at random.
_target_: regbench.regularizers.hidden.Dropout
p: auto  # probability that a unit is dropped: 0.5; for model=tabular 0.1, or 0.05 in a regression

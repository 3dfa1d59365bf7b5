# @package reg.dropout
# Zeroes hidden units at random.
_target_: regbench.regularizers.hidden.Dropout
p: auto  # probability that a unit is dropped: 0.5; 0.1 for transformer, hf and tabular (0.05 in its regressions)

# @package reg.input_dropout
# Drops whole inputs: pixels or columns.
_target_: regbench.regularizers.input_dropout.InputDropout
p: 0.1  # probability that an input is dropped

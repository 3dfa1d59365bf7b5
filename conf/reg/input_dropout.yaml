# @package reg.input_dropout
# Drops whole inputs: pixels, a table's columns, a signal's channels or words.
_target_: regbench.regularizers.input_dropout.InputDropout
p: 0.1  # probability that an input is dropped

# @package reg.stochastic_depth
# Skips residual branches at random, the deeper the more often.
_target_: regbench.regularizers.hidden.StochasticDepth
p: 0.2  # probability that the last block's branch is dropped

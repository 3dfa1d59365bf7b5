# @package reg.weight_decay
# Shrinks the weights a little at every step.
_target_: regbench.regularizers.weights.WeightDecay
lam: auto  # λ: 5e-4, or 0.05 under adamw (0.3 for model=tabular)
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

# @package reg.l2
# Adds ½λ Σ w² to the loss: ridge.
_target_: regbench.regularizers.weights.L2
lam: 1e-4  # λ
per_example: false  # divide λ by the number of train examples
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

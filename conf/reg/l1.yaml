# @package reg.l1
# Adds λ Σ |w| to the loss, which sets weights to exactly zero: lasso.
_target_: regbench.regularizers.weights.L1
lam: 1e-4  # λ
per_example: false  # divide λ by the number of train examples
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

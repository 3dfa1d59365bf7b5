# @package reg.elastic_net
# Adds λ Σ (α|w| + ½(1 − α)w²) to the loss.
_target_: regbench.regularizers.weights.ElasticNet
lam: 1e-4  # λ
alpha: 0.5  # α: 1 is l1 and 0 is l2
per_example: false  # divide λ by the number of train examples
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

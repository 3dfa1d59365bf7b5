# @package reg.norm_constraint
# Keeps all the weights together within ‖w‖² ≤ θ.
_target_: regbench.regularizers.weights.NormConstraint
theta: ???  # θ, required
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

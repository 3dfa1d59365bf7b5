# @package reg.l2_sp
# Adds ½λ‖w − w₀‖² to the loss, which holds a fine-tuned model near its starting weights.
_target_: regbench.regularizers.weights.L2SP
lam: 0.01  # λ
include_bias: false  # act on biases too
include_norm: false  # act on the norms' scales and shifts too

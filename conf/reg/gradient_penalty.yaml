# @package reg.gradient_penalty
# Adds λ‖∂loss/∂x‖² to the loss: double backpropagation.
_target_: regbench.regularizers.smoothness.GradientPenalty
lam: 0.1  # λ, with x in standard deviations

# @package reg.mixup
# Blends pairs of examples, and their targets alike.
_target_: regbench.regularizers.mixing.Mixup
alpha: 0.4  # the blend λ is drawn from Beta(α, α); a larger α blends more

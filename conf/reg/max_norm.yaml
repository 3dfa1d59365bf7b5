# @package reg.max_norm
# Caps the norm of each unit's incoming weights.
_target_: regbench.regularizers.weights.MaxNorm
c: 3.0  # the cap

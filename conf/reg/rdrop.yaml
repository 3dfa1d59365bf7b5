# @package reg.rdrop
# Makes two passes with different dropout masks agree.
_target_: regbench.regularizers.smoothness.RDrop
alpha: 1.0  # weight of the symmetric divergence

# @package reg.augmix
# Blend the image with several chains of operations on it, for robustness to corruptions.
_target_: regbench.regularizers.blending.AugMix
severity: 3  # from 1 to 10: magnitudes are drawn below it
mixture_width: 3  # the number of chains
chain_depth: -1  # operations a chain; -1 draws 1 to 3
alpha: 1.0  # of the Beta and Dirichlet distributions of the blend's weights
all_ops: true  # false leaves out brightness, color, contrast and sharpness
consistency: 0  # the weight of the Jensen-Shannon loss, which triples the work; the paper has 12
one_pass: true  # with consistency, the image and its blends are one batch, so batch norm sees them together

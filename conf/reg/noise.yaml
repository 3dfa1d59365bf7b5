# @package reg.noise
# Adds Gaussian noise to the inputs.
_target_: regbench.regularizers.mixing.Noise
std: 0.1  # in pixel units for images, and in standard deviations of a column, a channel or a token's embedding

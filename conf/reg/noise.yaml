# @package reg.noise
# Adds Gaussian noise to the inputs.
_target_: regbench.regularizers.mixing.Noise
std: 0.1  # in pixel units for images, and in each column's standard deviations for rows

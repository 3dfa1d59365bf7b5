# @package reg.randaugment
# Apply a few random image operations at one fixed magnitude.
_target_: regbench.regularizers.policies.RandAugment
num_ops: 2  # operations an image
magnitude: 9  # from 0 to num_magnitude_bins - 1
num_magnitude_bins: 31  # steps on the scale of magnitudes

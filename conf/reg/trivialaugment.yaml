# @package reg.trivialaugment
# Apply one random image operation at a random magnitude, with nothing to tune.
_target_: regbench.regularizers.policies.TrivialAugment
num_magnitude_bins: 31  # steps on the scale of magnitudes

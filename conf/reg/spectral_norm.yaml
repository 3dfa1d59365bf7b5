# @package reg.spectral_norm
# Caps each weight's largest singular value.
_target_: regbench.regularizers.spectral.SpectralNorm
c: 1.0  # the cap
iterations: 5  # of power iteration, after each step

# No normalization.
_target_: regbench.models.norms.NoNorm

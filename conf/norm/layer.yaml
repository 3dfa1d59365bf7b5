# Each example, over all its channels and positions (Ba et al., 2016).
_target_: regbench.models.norms.LayerNorm

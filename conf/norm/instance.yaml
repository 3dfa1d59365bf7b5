# Each channel of each example, over its positions (Ulyanov et al., 2016).
_target_: regbench.models.norms.InstanceNorm

# The norm that the model was published with.
_target_: regbench.models.norms.OwnNorm

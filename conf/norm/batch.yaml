# Each channel, over the batch and the positions (Ioffe and Szegedy, 2015).
_target_: regbench.models.norms.BatchNorm

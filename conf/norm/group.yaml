# Each example, over a group of channels and their positions (Wu and He, 2018).
_target_: regbench.models.norms.GroupNorm
groups: 8  # in each layer
channels_per_group: null  # sets the size of a group in place of their number

# @package reg.dropblock
# Zeroes whole blocks of the feature maps.
_target_: regbench.regularizers.hidden.DropBlock
p: 0.1  # share of each map that is dropped
size: 5  # a block's side, in positions of the map

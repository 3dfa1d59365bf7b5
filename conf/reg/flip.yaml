# @package reg.flip
# Mirror the image left to right.
_target_: regbench.regularizers.cropping.Flip
p: 0.5  # the chance that an image is mirrored

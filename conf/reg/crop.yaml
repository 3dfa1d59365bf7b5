# @package reg.crop
# Pad with black and crop back at random, which shifts the image.
_target_: regbench.regularizers.cropping.Crop
padding: auto  # pixels on each side; auto is an eighth of the side from 32 px up, else 2

# @package reg.crop
# Pad with black and crop back at random, which shifts an image, or a signal in time.
_target_: regbench.regularizers.cropping.Crop
padding: auto  # pixels or steps on each side; auto is an eighth of the side or length from 32 up, else 2

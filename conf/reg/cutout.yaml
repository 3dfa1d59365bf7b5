# @package reg.cutout
# Fill a random square, or a span of time, with the data's mean.
_target_: regbench.regularizers.erasing.Cutout
size: 0.5  # the square's side, as a share of the image's shorter side; or the span's share of the signal

# @package reg.resized_crop
# Stretch a random part of the image to the full size: the usual crop for large pictures.
_target_: regbench.regularizers.cropping.ResizedCrop
scale: auto  # [lowest,highest] share of the area kept; auto is [0.08,1] from 128 px up, else [0.5,1]
ratio: [0.75, 1.3333]  # the part's width over height, relative to the image's own

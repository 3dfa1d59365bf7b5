# @package reg.random_erasing
# Erase a rectangle of random area and shape from some of the images.
_target_: regbench.regularizers.erasing.RandomErasing
p: 0.25  # the chance that an image gets a rectangle
scale: [0.02, 0.33]  # its lowest and highest share of the area
ratio: [0.3, 3.3]  # its lowest and highest height over width
value: 0  # the fill: a grey level from 0 to 1, mean (the data's) or random (noise)

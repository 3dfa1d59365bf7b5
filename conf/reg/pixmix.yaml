# @package reg.pixmix
# Add to and multiply the image by fractals and augmented copies of itself.
_target_: regbench.regularizers.blending.PixMix
k: 4  # each image gets 0 to k rounds of mixing
beta: 3  # higher keeps more of the image in each round
severity: 3  # from 1 to 10: the operations' magnitudes are drawn below it
all_ops: true  # false leaves out brightness, color, contrast and sharpness
pictures: null  # a folder of pictures to mix in; null draws fractals

# 3×3 conv, norm, ReLU and 2×2 max pool for each width, then two linear layers. A row is taken as a 1-D signal.
_target_: regbench.models.simple.CNN
widths: [32, 64]  # channels of the conv layers
hidden: 128  # units of the first linear layer
init_std: null  # draw the initial weights from N(0, init_std²), with zero biases; null is torch's own way

# Linear, norm and ReLU for each width, then a linear layer.
_target_: regbench.models.simple.MLP
widths: [256, 256]  # of the hidden layers
init_std: null  # draw the initial weights from N(0, init_std²), with zero biases; null is torch's own way

# For signals: conv, norm and ReLU for each width, then the mean over time (Wang, Yan and Oates, 2017).
_target_: regbench.models.sequences.FCN
widths: [32, 64, 32]  # channels of the conv layers

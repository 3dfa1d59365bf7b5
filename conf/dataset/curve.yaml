# Curve fitting: 30 noisy train points of y = sin(πx), with x in [-1, 1].
defaults: [_splits, _self_]
_target_: regbench.data.synthetic.Curve
rows: 600  # in all, before splitting
noise: 0.3  # its standard deviation
seed: 0  # draws the inputs and noise
dev_size: 0.25  # a count or a share
test_size: 0.7  # a count or a share

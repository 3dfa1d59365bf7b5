# Sparse linear regression: y = bias + w·x + noise, where only some inputs matter.
defaults: [_splits, _self_]
_target_: regbench.data.synthetic.Synthetic
rows: 600  # in all, before splitting
features: 100  # inputs, each from N(0, 1)
informative: 10  # how many of them matter, or all
weight: random  # the weight of each that matters; random draws them from N(0, 1)
bias: 0  # the intercept
noise: 1.0  # its standard deviation
seed: 0  # draws the weights, inputs and noise
dev_size: 0.25  # a count or a share
test_size: 0.5  # a count or a share

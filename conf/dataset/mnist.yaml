# MNIST: 70,000 grey 28 px images of handwritten digits. Downloaded on first use.
defaults: [_splits, _self_]
_target_: regbench.data.named.Named
name: mnist  # which set torchvision downloads
dev_size: 0.1  # a count or a share of the published train split

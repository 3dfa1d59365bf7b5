# CIFAR-100: 60,000 colour 32 px images in 100 classes. Downloaded on first use.
defaults: [_splits, _self_]
_target_: regbench.data.named.Named
name: cifar100  # which set torchvision downloads
dev_size: 0.1  # a count or a share of the published train split

# SVHN: 99,289 colour 32 px images of house-number digits. Downloaded on first use.
defaults: [_splits, _self_]
_target_: regbench.data.named.Named
name: svhn  # which set torchvision downloads
dev_size: 0.1  # a count or a share of the published train split

# 7,000 Fashion-MNIST images that ship in the package: 4,000 train, 1,000 dev, 2,000 test.
defaults: [_splits, _self_]
_target_: regbench.data.named.FashionSmall
dev_size: 1000  # a count or a share of the 5,000 images outside test

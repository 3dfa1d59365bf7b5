# @package reg.autoaugment
# Apply a learned policy of image operations: a published one, or one from `regbench search`.
_target_: regbench.regularizers.policies.AutoAugment
policy: cifar10  # cifar10, imagenet, svhn or a policy file

# @package reg.label_smoothing
# Spreads a share of each label over all the classes.
_target_: regbench.regularizers.targets.LabelSmoothing
alpha: 0.1  # the share

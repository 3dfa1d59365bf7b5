# Stochastic gradient descent with momentum.
_target_: regbench.optim.optimizers.SGD
lr: auto  # 0.05, or 0.01 for a regression; less for a small table or a pretrained model, more for model=tabular
momentum: 0.9  # 0 is plain SGD
nesterov: true  # look ahead along the momentum

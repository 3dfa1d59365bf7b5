# @package _global_
# The grid of weight decay's λ and dropout's p, on noisy labels.
defaults:
  - override /model: mlp
  - override /norm: none  # after batch norm, the weights' scale means nothing

dataset:
  label_noise: 0.3

study:
  title: Weight decay × dropout
  claim: Two regularizers trade off, so the more of one, the less of the other is best.
  plot: [accuracy, loss]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: weight_decay+dropout
      reg.weight_decay.lam: 0,3e-3,1e-2,3e-2
      reg.dropout.p: 0,0.2,0.4,0.6
      seed: 0,1,2,3,4

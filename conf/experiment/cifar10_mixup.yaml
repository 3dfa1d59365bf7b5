# @package _global_
# The CIFAR-10 recipe of mixup (Zhang et al., 2018). Needs a GPU.
defaults:
  - override /dataset: cifar10
  - override /model: preact_resnet18
  - override /schedule: step

epochs: 200
optimizer:
  lr: 0.1
  nesterov: false
reg:
  weight_decay:
    lam: 1e-4
    include_bias: true
    include_norm: true
  mixup:
    alpha: 1.0

study:
  title: mixup on CIFAR-10
  claim: The published test error of PreAct ResNet-18 falls from 5.6% to 4.2%.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: crop+flip+weight_decay,crop+flip+weight_decay+mixup
      seed: 0,1,2

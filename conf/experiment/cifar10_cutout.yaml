# @package _global_
# The CIFAR-10 recipe of Cutout (DeVries and Taylor, 2017). Needs a GPU.
defaults:
  - override /dataset: cifar10
  - override /model: resnet18
  - override /schedule: step

epochs: 200
optimizer:
  lr: 0.1
schedule:
  milestones: [0.3, 0.6, 0.8]
  gamma: 0.2
reg:
  weight_decay:
    lam: 5e-4
    include_bias: true
    include_norm: true

study:
  title: Cutout on CIFAR-10
  claim: The published test error of ResNet-18 falls from 4.72% to 3.99%.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: crop+flip+weight_decay,crop+flip+weight_decay+cutout
      seed: 0,1,2

# @package _global_
# What mixup, smoothing and TrivialAugment add on CIFAR-100, alone and together. Needs a GPU.
defaults:
  - override /dataset: cifar100
  - override /model: resnet18
  - override /schedule: cosine

epochs: 100
optimizer:
  lr: 0.1

study:
  title: An ablation on CIFAR-100
  claim: Regularizers overlap, so each adds less to a stack than it does alone.
  ablation: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      reg: crop+flip+weight_decay
      +reg: >-
        none,mixup,label_smoothing,trivialaugment,mixup+label_smoothing,mixup+trivialaugment,
        label_smoothing+trivialaugment,mixup+label_smoothing+trivialaugment
      seed: 0,1,2

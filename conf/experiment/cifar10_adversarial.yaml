# @package _global_
# The CIFAR-10 recipe of PGD training, at its best checkpoint (Rice et al., 2020). Needs a GPU.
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
    lam: 5e-4
    include_bias: true
    include_norm: true
  adversarial:
    eps: 8/255
    steps: 10
    step_size: 2/255
    train_mode: true
  early_stopping:
    patience: 200  # train to the end, and save the most robust epoch

study:
  title: Adversarial training on CIFAR-10
  claim: The published PreAct ResNet-18 keeps about 53% accuracy under PGD at 8/255, with about 82% on clean images.
  pgd: [8/255]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: crop+flip+weight_decay+early_stopping,crop+flip+weight_decay+early_stopping+adversarial
      seed: 0,1,2

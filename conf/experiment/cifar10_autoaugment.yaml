# @package _global_
# AutoAugment with Cutout on CIFAR-10 (Cubuk et al., 2019), with torchvision's form of the policy. Needs a GPU.
defaults:
  - override /dataset: cifar10
  - override /model: wrn
  - override /schedule: cosine

epochs: 200
clip_norm: 5
model:
  depth: 40
  width: 2
optimizer:
  lr: 0.1
schedule:
  warmup: 0.0
reg:
  weight_decay:
    lam: 5e-4
    include_bias: true
    include_norm: true

study:
  title: AutoAugment on CIFAR-10
  claim: >-
    The published test error of WRN-40-2 falls from 5.3% to 3.7%. The authors' code has 95 sub-policies and other
    magnitudes, and applies them before the crop; this recipe has torchvision's 25, after it.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: crop+flip+weight_decay,crop+flip+weight_decay+autoaugment+cutout
      seed: 0,1,2

# @package _global_
# A noisy 1-D curve, with the fit drawn as the L2 penalty grows.
defaults:
  - override /dataset: curve
  - override /model: mlp
  - override /norm: none
  - override /optimizer: adam

dataset:
  rows: 650
  dev_size: 300
  test_size: 300
  noise: 0.4
model:
  widths: [64, 64, 64, 64]
optimizer:
  lr: 0.01
  beta2: 0.99
epochs: 1000
batch_size: 50

study:
  title: Fitting a curve as λ grows
  claim: With no penalty a large network follows the noise; with too much it misses the curve.
  extras: [fits]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: l2
      reg.l2.lam: 0,1e-3,1e-2,0.1
      seed: 0,1,2,3,4

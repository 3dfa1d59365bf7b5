# @package _global_
# Addition modulo 31, learned long after it is memorized, and only with weight decay.
defaults:
  - override /dataset: modular
  - override /model: mlp
  - override /norm: none
  - override /optimizer: adamw
  - override /schedule: constant

model:
  widths: [128]
optimizer:
  lr: 0.01
  beta2: 0.98
reg:
  weight_decay:
    lam: 0.5
epochs: 600
batch_size: 145

study:
  title: Grokking
  claim: Long after train is perfect, test accuracy jumps from chance to perfect. Without weight decay it never does.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,weight_decay
      seed: 0,1,2

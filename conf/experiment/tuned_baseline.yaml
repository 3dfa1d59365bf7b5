# @package _global_
# The same regularizers as in overfit, at four learning rates: how much of their gain is a badly tuned baseline?
defaults:
  - override /model: mlp

dataset:
  label_noise: 0.3
reg:
  weight_decay:
    lam: 0.02

study:
  title: Against a tuned baseline
  claim: At one shared learning rate, a regularizer gets the credit for whatever a better rate would have done.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,weight_decay,dropout,mixup,label_smoothing,early_stopping
      optimizer.lr: 0.0015,0.005,0.015,0.05
      seed: 0,1,2

# @package _global_
# With 30% of the train labels wrong, each core regularizer against none.
defaults:
  - override /model: mlp

dataset:
  label_noise: 0.3
reg:
  weight_decay:
    lam: 0.02

study:
  title: Overfitting to noisy labels
  claim: >-
    A network memorizes wrong labels, and regularizers hold it back. Early stopping has an advantage here: it consults
    dev, whose labels are clean.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,weight_decay,dropout,mixup,label_smoothing,early_stopping
      seed: 0,1,2,3,4

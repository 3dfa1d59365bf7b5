# @package _global_
# Small and large networks on noisy labels, with and without regularizers.
defaults:
  - override /model: mlp
  - override /norm: none  # after batch norm, the weights' scale means nothing

dataset:
  label_noise: 0.3
reg:
  weight_decay:
    lam: 1e-2
  dropout:
    p: 0.4
epochs: 30

study:
  title: Capacity
  claim: Keeping a network small is a poor way to stop it overfitting. A large one that is regularized does better.
  plot: [accuracy, loss]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,dropout+weight_decay
      model.widths: "[16,16],[64,64],[256,256],[512,512]"
      seed: 0,1,2,3

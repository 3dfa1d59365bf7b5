# One linear layer: logistic or linear regression. It has no norm.
defaults:
  - override /norm@_global_.norm: none

_target_: regbench.models.simple.Linear
init_std: null  # draw the initial weights from N(0, init_std²), with zero biases; null is torch's own way

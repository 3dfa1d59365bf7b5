# Your own nn.Module: model._target_=module.Class, with +model.KEY=VALUE for its arguments.
defaults:
  - override /norm@_global_.norm: own

_target_: ???
freeze: false  # train only the last layer

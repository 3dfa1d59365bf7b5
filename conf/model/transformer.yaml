# For text and token ids: a small Transformer encoder. It keeps its layer norm unless norm= is given.
defaults:
  - override /norm@_global_.norm: own

_target_: regbench.models.transformer.Transformer
width: 64  # numbers in a token
depth: 2  # blocks
heads: 4  # of attention

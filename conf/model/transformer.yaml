# For text and token ids: a small Transformer encoder. It has layer norm and AdamW unless others are given.
defaults:
  - override /norm@_global_.norm: own
  - override /optimizer@_global_.optimizer: adamw

_target_: regbench.models.transformer.Transformer
width: 64  # numbers in a token
depth: 2  # blocks
heads: 4  # of attention

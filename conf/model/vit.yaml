# A small Vision Transformer (Dosovitskiy et al., 2021). It keeps its layer norm unless norm= is given.
defaults:
  - override /norm@_global_.norm: own

_target_: regbench.models.vit.ViT
patch: auto  # side of a patch in pixels; an eighth of the image's
width: 128  # numbers in a token
depth: 4  # blocks
heads: 4  # of attention

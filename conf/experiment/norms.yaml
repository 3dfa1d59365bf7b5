# @package _global_
# Batch norm against group norm as the batch shrinks.
defaults:
  - override /model: mlp

epochs: 3
optimizer:
  lr: 0.005

study:
  title: Batch norm and small batches
  claim: Batch norm fails when a batch is too small to give its statistics. Group norm does not depend on the batch.
  baseline: norm=batch
  plot: [accuracy, loss]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      norm: batch,group
      batch_size: 2,4,16,64
      seed: 0,1,2

# @package _global_
# The gain from a penalty as the train split grows, at an equal number of steps.
defaults:
  - override /dataset: synthetic
  - override /model: linear

dataset:
  rows: 3200
  dev_size: 800
  test_size: 800
reg:
  l1:
    lam: 4
    per_example: true  # a fixed prior, which the data outweighs as it grows
steps: 800
batch_size: 50

study:
  title: More data, less to gain
  claim: The more examples there are, the less a regularizer adds.
  plot: [rmse, gain]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,l1
      dataset.train_size: 100,200,400,800,1600
      seed: 0,1,2,3,4

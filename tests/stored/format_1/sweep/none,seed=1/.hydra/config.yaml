epochs: 4
steps: null
batch_size: 16
seed: 1
name: null
metric: auto
refit: false
device: cpu
precision: auto
threads: 1
workers: 1
dataset:
  choice: synthetic
  task: auto
  standardize: true
  train_size: all
  dev_size: 30
  test_size: 30
  split_seed: 0
  label_noise: 0
  folds: null
  fold: 0
  class_weight: none
  root: null
  _target_: regbench.data.synthetic.Synthetic
  rows: 120
  features: 6
  informative: 2
  weight: random
  bias: 0
  noise: 1.0
  seed: 0
norm:
  choice: batch
  _target_: regbench.models.norms.BatchNorm
optimizer:
  choice: sgd
  _target_: regbench.optim.optimizers.SGD
  lr: auto
  momentum: 0.9
  nesterov: true
model:
  choice: mlp
  _target_: regbench.models.simple.MLP
  widths:
  - 4
  init_std: null
schedule:
  choice: cosine
  _target_: regbench.optim.schedules.Cosine
  warmup: 0.1
reg: {}

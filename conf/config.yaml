# One run. `regbench list` shows the choices of each group; `auto` follows the task, and the value used is recorded.
defaults:
  - _self_
  - dataset: fashion_small
  - norm: auto
  - optimizer: auto
  - model: auto
  - schedule: cosine
  - reg: []
  - experiment: null
  - override hydra/launcher: regbench

epochs: auto  # 20 for images; for other data, enough for its size
steps: null  # in place of epochs: a fixed number of updates
batch_size: auto  # 128 for images; for other data, by its size
accumulate: 1  # how many pieces a batch is computed in, to save memory
clip_norm: null  # the most that the gradient's norm may be
seed: 0  # of the initial weights, the data order and every regularizer; never of the split
name: null  # of the run's folder; made of the overrides when null
loss: null  # a function of your own, as module.function, in place of cross-entropy or squared error
metric: auto  # what "best on dev" means: accuracy, balanced_accuracy, f1, auc, average_precision, rmse, mae, loss, or module.function
threshold: auto  # the probability from which the rarer of two classes is predicted: the best on dev, a number, or null for the plain one
refit: false  # train on train and dev together
device: auto  # cpu, cuda, cuda:N or mps
precision: auto  # fp32, bf16 or fp16
threads: auto  # CPU threads for one run
workers: auto  # how many runs of a sweep go at once

hydra:
  run:
    dir: auto  # outputs/NAME_TIME
  sweep:
    dir: auto
    subdir: auto  # what sets the run apart, such as lam=0.001,p=0.25

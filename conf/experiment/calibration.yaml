# @package _global_
# Which regularizers make confidence match accuracy, and what is left once a temperature is fitted?
defaults:
  - override /model: mlp

epochs: 30

study:
  title: Calibration
  claim: An overfitted network is overconfident. Soft targets lessen that, and so does one temperature fitted on dev.
  evaluate: true
  metric: ece

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,label_smoothing,mixup,dropout
      seed: 0,1,2,3,4

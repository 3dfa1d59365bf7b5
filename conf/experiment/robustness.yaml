# @package _global_
# Clean accuracy and accuracy under attack, with and without adversarial training.
defaults:
  - override /model: mlp

epochs: 10
reg:
  adversarial:
    eps: 0.1
  fgsm:
    eps: 0.1

study:
  title: Robustness
  claim: Adversarial training gives up clean accuracy for accuracy under attack. Random noise is no substitute.
  pgd: [0.025, 0.05, 0.1, 0.15]
  extras: [attacks]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,noise,fgsm,adversarial
      seed: 0,1,2

# @package _global_
# L1, L2 and elastic net as λ grows, where only 10 of 100 inputs matter: who zeroes weights?
defaults:
  - override /dataset: synthetic
  - override /model: linear

epochs: 100
batch_size: 50

study:
  title: Who zeroes weights?
  claim: L1 and elastic net set weights to exactly zero, and L2 only shrinks them. When few inputs matter, L1 wins.
  plot: [rmse, weights/sparsity]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,l1,l2,elastic_net
      reg.l1.lam: 0.003,0.01,0.03,0.1,0.3
      reg.l2.lam: 0.003,0.01,0.03,0.1,0.3
      reg.elastic_net.lam: 0.003,0.01,0.03,0.1,0.3
      seed: 0,1,2

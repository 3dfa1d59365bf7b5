# @package _global_
# A bound on the weights' norm and an L2 penalty give the same weights.
defaults:
  - override /dataset: synthetic
  - override /model: linear

epochs: 300
batch_size: 150  # all of train, so that each run settles on its optimum
reg:
  l2:
    lam: 0.3
  norm_constraint:
    theta: 0.44163  # ‖w‖² of the ridge solution at that λ

study:
  title: A penalty is a constraint
  claim: For each L2 penalty there is a bound on the weights' norm that gives the very same weights.
  extras: [weights]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +reg: none,l2,norm_constraint
      seed: 0,1

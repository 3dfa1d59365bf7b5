# Muon for the hidden layers' matrices and AdamW for the rest (Jordan et al., 2024). Weight decay is decoupled.
_target_: regbench.optim.muon.Muon
lr: auto  # 1e-3; Muon's steps are scaled to the size of Adam's
momentum: 0.95  # of Muon's part
beta1: 0.9  # of AdamW's part: decay of the gradient's mean
beta2: 0.999  # decay of its square
eps: 1e-8  # added to the denominator

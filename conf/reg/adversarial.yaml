# @package reg.adversarial
# Trains on inputs perturbed by a PGD attack.
_target_: regbench.regularizers.adversarial.Adversarial
eps: auto  # radius: 8/255 in pixel units, 0.1 standard deviations for other data, 0.5 under l2
norm: linf  # or l2
steps: 7  # of the attack
step_size: auto  # 2.5 eps / steps
weight: 1.0  # the attacked inputs' share of the loss; the rest is the clean loss
train_mode: false  # true attacks with dropout on and with the batch's own statistics, which the attack then moves

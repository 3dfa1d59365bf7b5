# @package reg.fgsm
# Trains on inputs perturbed by one gradient step: cheap adversarial training.
_target_: regbench.regularizers.adversarial.FGSM
eps: auto  # radius: 8/255 in pixel units, 0.1 standard deviations for other data, 0.5 under l2
norm: linf  # or l2
train_mode: false  # true attacks with dropout on and with the batch's own statistics, which the attack then moves

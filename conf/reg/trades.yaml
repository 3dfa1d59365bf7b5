# @package reg.trades
# Adds the divergence between the outputs for clean and attacked inputs to the loss.
_target_: regbench.regularizers.adversarial.TRADES
eps: auto  # radius: 8/255 in pixel units, 0.1 standard deviations for other data, 0.5 under l2
norm: linf  # or l2
beta: 6.0  # weight of the divergence
steps: 10  # of the attack

# @package reg.cutmix
# Pastes in a box from another image, or a span from another signal, and mixes the targets by area.
_target_: regbench.regularizers.mixing.CutMix
alpha: 1.0  # the box's share of the area is drawn from Beta(α, α)
p: 0.5  # share of the batches; with mixup, the others get that

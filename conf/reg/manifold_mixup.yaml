# @package reg.manifold_mixup
# Blends pairs of examples at a layer that is drawn for each batch.
_target_: regbench.regularizers.manifold.ManifoldMixup
alpha: 2.0  # the blend λ is drawn from Beta(α, α)
layers: auto  # to draw from: 0 is the input, and auto adds the first half of the hidden layers

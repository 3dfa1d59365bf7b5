# For tables: embedded numbers, and members that share their weights (Gorishniy et al., 2022 and 2025).
_target_: regbench.models.tabular.Tabular
widths: [128, 128]  # of the hidden layers
init_std: null  # draw the layers' initial weights from N(0, init_std²), with zero biases; null is torch's own way
members: 8  # that share one network's layers
ensemble: 1  # independent networks, whose members are all averaged

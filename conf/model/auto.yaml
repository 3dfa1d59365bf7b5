# tabular for a table, mlp for other rows, cnn for images, fcn for signals, text_cnn for text and token ids.
_target_: regbench.models.auto.ByData
widths: auto  # as in that model
init_std: null  # draw the initial weights from N(0, init_std²), with zero biases; null is torch's own way
ensemble: 1  # as in tabular

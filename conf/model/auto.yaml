# cnn for images, mlp for rows, fcn for signals, text_cnn for text and token ids.
_target_: regbench.models.simple.ByData
widths: auto  # as in cnn or mlp
init_std: null  # draw the initial weights from N(0, init_std²), with zero biases; null is torch's own way

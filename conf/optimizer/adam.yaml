# Adam (Kingma and Ba, 2015). Weight decay goes into the gradient.
_target_: regbench.optim.optimizers.Adam
lr: auto  # 1e-3; 0.01 for tabular and text_cnn, 3e-3 for fcn and transformer, and up to 0.05 for a linear model on rows
beta1: 0.9  # decay of the gradient's mean
beta2: 0.999  # decay of its square
eps: 1e-8  # added to the denominator

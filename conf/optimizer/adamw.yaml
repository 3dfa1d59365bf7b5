# Adam with decoupled weight decay (Loshchilov and Hutter, 2019). It decays nothing without +reg=weight_decay.
_target_: regbench.optim.optimizers.AdamW
lr: auto  # 1e-3; 0.01 for tabular and text_cnn, 3e-3 for fcn and transformer, and up to 0.05 for a linear model on rows
beta1: 0.9  # decay of the gradient's mean
beta2: auto  # decay of its square: 0.999, or 0.95 for model=tabular
eps: 1e-8  # added to the denominator

# Any torch optimizer: optimizer._target_=torch.optim.RMSprop, with +optimizer.KEY=VALUE for its arguments.
_target_: ???
lr: auto  # the class's own default, or ours for SGD and Adam

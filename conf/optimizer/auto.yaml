# adamw for model=tabular, signals, text and tokens, and sgd for the others.
lr: auto  # as in that optimizer
momentum: auto  # as in sgd, which setting it chooses
nesterov: auto  # likewise

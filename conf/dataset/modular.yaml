# Modular addition: two tokens, and their sum as the class. 60% of the pairs are train.
defaults: [_splits, _self_]
_target_: regbench.data.synthetic.Modular
modulus: 31  # the tokens and the classes are the numbers below it
dev_size: 0.1  # a count or a share
test_size: 0.3  # a count or a share

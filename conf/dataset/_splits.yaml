# The keys that every data set has.
task: auto  # classification, multilabel or regression
standardize: true  # inputs, and a regression's target, by the train split's statistics
train_size: all  # a count or a share: a stratified subset, nested as it grows
dev_size: auto  # a count or a share; auto is the given split, or 15% and at most 20,000
test_size: auto  # likewise
split_seed: 0  # decides the splits, the subset and the noisy labels; seed never moves them
label_noise: 0  # the share of train labels changed to another class
folds: null  # k-fold over train and dev; test stays apart
fold: 0  # which fold is dev, from 0
class_weight: none  # balanced makes every class count alike in the training loss
root: null  # where downloads and decoded images are kept; null is your cache folder

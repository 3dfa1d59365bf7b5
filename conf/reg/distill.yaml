# @package reg.distill
# Learns from a trained teacher's outputs as well as from the labels.
_target_: regbench.regularizers.targets.Distill
teacher: ???  # a run folder or a model.pt, required
alpha: 0.5  # the teacher's share of the loss
temperature: 4.0  # softens both models' probabilities
trust: false  # let the teacher's file import and run the class that it names

# @package search
# `regbench search`. The keys of a run choose the data, and the model that judges the proposals.
defaults:
  - /config@_global_
  - _self_

reward: cheap  # cheap: one trained model looks at augmented dev images; child: a model is trained with each proposal
rounds: auto  # updates of the controller; auto is 30, or 8 for child
proposals: auto  # in each round; auto is 32, or 8 for child
sub_policies: 25  # in the policy that is written, if that many were proposed
control: true  # also run a random search with the same budget
lr: 0.005  # the controller's learning rate
entropy: 0.2  # how strongly the controller is kept exploring
images: 256  # cheap: dev images that each proposal is tried on
caution: 1.0  # cheap: how much lost accuracy counts against a proposal; lower finds stronger policies

# Any model of timm's, fresh or pretrained. Needs the timm extra. It keeps its own norm unless norm= is given.
defaults:
  - override /norm@_global_.norm: own

_target_: regbench.models.libraries.Timm
name: resnet18  # such as resnet18.a1_in1k; what follows the dot picks the weights
pretrained: false  # start from the published weights, downloaded on first use
freeze: false  # train only the new head
size: auto  # the shorter side that images are resized to; auto enlarges them for pretrained weights

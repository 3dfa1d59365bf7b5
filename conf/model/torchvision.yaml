# Any classifier of torchvision's, fresh or pretrained. It keeps its own norm unless norm= is given.
defaults:
  - override /norm@_global_.norm: own

_target_: regbench.models.libraries.Torchvision
name: resnet18  # such as resnet18, or resnet50.IMAGENET1K_V1 to pick the weights
pretrained: false  # start from the published weights, downloaded on first use
freeze: false  # train only the new head
size: auto  # the shorter side that images are resized to; auto enlarges them for pretrained weights

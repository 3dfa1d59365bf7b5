# ResNet-18 with the norm and ReLU before each conv (He et al., 2016).
_target_: regbench.models.residual.PreActResNet18
width: 64  # channels of the first stage; each later one doubles them

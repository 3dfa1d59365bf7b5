# ResNet-18 (He et al., 2016), with a 3×3 stem for images of up to 64 px.
_target_: regbench.models.residual.ResNet18
width: 64  # channels of the first stage; each later one doubles them

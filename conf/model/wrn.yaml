# Wide ResNet (Zagoruyko and Komodakis, 2016).
_target_: regbench.models.residual.WideResNet
depth: 16  # 6n + 4 layers
width: 2  # multiplies the channels 16, 32 and 64

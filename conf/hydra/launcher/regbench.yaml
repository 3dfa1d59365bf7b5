# Warm workers on this machine; `workers` says how many.
_target_: hydra_plugins.regbench.SweepLauncher

"""The Hydra configs, installed as the package `regbench_conf`."""

"""Turns command-line overrides into plain configs. This package uses Hydra, and does not import torch."""

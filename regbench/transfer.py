"""Copies from the host to a device."""

import torch
from torch import Tensor


def send(values: Tensor, device: torch.device) -> Tensor:
    """Copies a tensor to the device, and waits for the copy unless the device is CUDA.

    Without waiting, MPS would read the host's memory after it has been freed, and get other values.
    """
    return values.to(device, non_blocking=device.type == "cuda")

"""Colour fractals for PixMix: views of Julia sets, shaded by how near each orbit comes to a point and a line."""

import numpy as np
import torch
from torch import Tensor

from regbench.augment.groups import for_each, pieces, truncated

ITERATIONS = 12
FAR = 1e4  # an orbit that escapes is held here, short of overflow


def draw_fractals(host: np.random.Generator, count: int, shape: tuple[int, ...]) -> Tensor:
    """Returns random fractals as bytes on the CPU, of shape (count, channels, height, width)."""
    pictures = torch.empty(count, *shape, dtype=torch.uint8)
    for piece in pieces(pictures):
        _draw(host, pictures[piece])
    return pictures


def _draw(host: np.random.Generator, pictures: Tensor) -> None:
    count, channels, height, width = pictures.shape

    def in_ring(low: float, high: float) -> np.ndarray:
        """Draws a complex number for each picture, at any angle and with a length from `low` to `high`."""
        return host.uniform(low, high, count) * np.exp(2j * np.pi * host.random(count))

    def parts(numbers: np.ndarray) -> tuple[Tensor, Tensor]:
        return for_each(pictures, numbers.real.copy()), for_each(pictures, numbers.imag.copy())

    turn = in_ring(0.95, 1.15)  # c lies near the edge of the Mandelbrot set's main bulb, where the sets are richest
    c_x, c_y = parts(turn / 2 - turn**2 / 4)
    trap_x, trap_y = parts(in_ring(0, 0.8))  # The point. The line is the vertical at x = trap_y.
    centre_x, centre_y = parts(in_ring(0, 0.7))
    zoom_x, zoom_y = parts(in_ring(0.3, 1.1))  # scales and turns the view
    down = torch.linspace(-1, 1, height)[:, None] * height / max(height, width)
    across = torch.linspace(-1, 1, width) * width / max(height, width)
    x, y = centre_x + zoom_x * across - zoom_y * down, centre_y + zoom_y * across + zoom_x * down
    to_point, to_line = torch.ones_like(x), torch.ones_like(x)
    for _ in range(ITERATIONS):  # z becomes z² + c
        x, y = (x * x - y * y + c_x).clamp_(-FAR, FAR), (2 * x * y + c_y).clamp_(-FAR, FAR)
        to_point = to_point.minimum((x - trap_x).square_().add_((y - trap_y).square_()))
        to_line = to_line.minimum((x - trap_y).abs_())
    point_rate, line_rate, phase = torch.from_numpy(host.uniform(1, 1 + 2 * np.pi, (3, count, channels, 1, 1))).float()
    shade = (point_rate * to_point.sqrt_() + line_rate * to_line.sqrt_() + phase).cos_()
    pictures.copy_(truncated(shade.add_(1).mul_(127.5)))

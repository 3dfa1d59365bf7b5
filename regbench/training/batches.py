"""Feeds the loop. Data stays one tensor on the device, gathered and augmented thousands of examples at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from regbench.data.dataset import Dataset, Split, as_raw
from regbench.data.schema import Schema
from regbench.evaluation.losses import dense_targets
from regbench.randomness import Stream
from regbench.regularizers.base import Batch
from regbench.regularizers.stack import Stack
from regbench.transfer import send

CHUNK_EXAMPLES = 4096
CHUNK_VALUES = 2**25
SHARE_OF_GPU_FOR_DATA = 0.25


def batch_sizes(examples: int, batch_size: int) -> list[int]:
    """No example is left out, and a last one on its own joins the batch before it, for batch norm's sake."""
    whole, rest = divmod(examples, batch_size)
    if rest == 1 and whole:
        return [batch_size] * (whole - 1) + [batch_size + 1]
    return [batch_size] * whole + ([rest] if rest else [])


def batches(split: Split, schema: Schema, batch_size: int, stack: Stack, rng: Stream) -> Iterator[Batch]:
    """One epoch, in the order that `rng` gives."""
    sizes = batch_sizes(len(split), batch_size)
    per_chunk = max(min(CHUNK_EXAMPLES, CHUNK_VALUES // math.prod(schema.shape)) // batch_size, 1)
    chunks = [sizes[start : start + per_chunk] for start in range(0, len(sizes), per_chunk)]
    order = send(torch.from_numpy(rng.host.permutation(len(split))), split.rows.device)
    for chunk, positions in zip(chunks, order.split(list(map(sum, chunks))), strict=True):
        inputs, targets, indices = (
            send(values, rng.device) for values in (split.stored(positions), split.targets[positions], positions)
        )
        inputs, views = stack.images(inputs)
        columns = (inputs, dense_targets(targets, schema), indices, *views.values())
        for x, y, index, *others in zip(*(column.split(chunk) for column in columns), strict=True):
            yield Batch(as_raw(x), y, index, dict(zip(views, map(as_raw, others), strict=True)))


def splits_on(device: torch.device, data: Dataset) -> dict[str, Split]:
    """Data that is mapped from disk, or is too large for the device, stays on the host and crosses in chunks."""
    stores = {id(split.store): split.store for split in data.splits.values()}
    if data.on_disk or sum(store.nbytes for store in stores.values()) > SHARE_OF_GPU_FOR_DATA * _free_bytes(device):
        return data.splits
    stores = {key: store.to(device) for key, store in stores.items()}
    return {
        name: replace(
            split, store=stores[id(split.store)], rows=split.rows.to(device), targets=split.targets.to(device)
        )
        for name, split in data.splits.items()
    }


def _free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return math.inf

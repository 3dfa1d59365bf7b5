"""Feeds the loop. Data stays one tensor on the device, gathered and augmented thousands of examples at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import torch

from regbench.data.dataset import Dataset, Split, as_raw
from regbench.randomness import Stream, derive_seed
from regbench.regularizers.base import Batch
from regbench.regularizers.plan import Plan
from regbench.regularizers.stack import Stack
from regbench.transfer import send

CHUNK_EXAMPLES = 4096
CHUNK_VALUES = 2**25
SHARE_OF_GPU_FOR_DATA = 0.25


def batch_sizes(examples: int, batch_size: int) -> list[int]:
    """Returns the sizes of an epoch's batches. A lone last example joins the batch before, as batch norm needs two."""
    whole, rest = divmod(examples, batch_size)
    if rest == 1 and whole:
        return [batch_size] * (whole - 1) + [batch_size + 1]
    return [batch_size] * whole + ([rest] if rest else [])


def batches(split: Split, plan: Plan, stack: Stack, rng: Stream, first_step: int = 0) -> Iterator[Batch]:
    """Yields one epoch's batches, in the order that `rng` gives."""
    schema, sizes = plan.data.schema, batch_sizes(len(split) * plan.passes, plan.batch_size)
    values_each = max(math.prod(schema.shape), schema.outputs)
    per_chunk = max(min(CHUNK_EXAMPLES, CHUNK_VALUES // values_each) // plan.batch_size, 1)
    # A chunk is augmented at once, so it ends where a regularizer is switched on or off.
    switches = (step - first_step for step in stack.switches if 0 < step - first_step < len(sizes))
    chunks = [
        sizes[start:stop] for start, stop in pairwise(sorted({*range(0, len(sizes), per_chunk), *switches, len(sizes)}))
    ]
    passes = [torch.from_numpy(rng.host.permutation(len(split))) for _ in range(plan.passes)]
    order = send(torch.cat(passes), split.rows.device)
    class_weights = send(torch.tensor(schema.class_weights), rng.device) if schema.class_weights else None
    parts = order.split(list(map(sum, chunks)))
    stored = split.in_turn(parts, derive_seed(plan.seed, "items", first_step))
    for chunk, positions in zip(chunks, parts, strict=True):
        inputs, targets, indices = (
            send(values, rng.device) for values in (next(stored), split.targets[positions], positions)
        )
        inputs, views = stack.images(inputs)
        columns = (inputs, plan.task.dense(targets), targets, indices, *views.values())
        for x, y, labels, index, *others in zip(*(column.split(chunk) for column in columns), strict=True):
            weights = None if class_weights is None else class_weights[labels, None]
            yield Batch(as_raw(x), y, index, dict(zip(views, map(as_raw, others), strict=True)), weights=weights)


def splits_on(device: torch.device, data: Dataset) -> dict[str, Split]:
    """Returns the splits on the device. Data on disk, or too large for it, stays on the host and crosses in chunks."""
    stores = {id(split.store): split.store for split in data.splits.values() if isinstance(split.store, torch.Tensor)}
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

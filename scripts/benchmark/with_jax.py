"""A peer: the MLP with batch norm in JAX. An epoch is one compiled scan, which a sweep's runs share.

XLA's convolutions are several times slower than torch's on a CPU, so there is no CNN here.
"""

import tempfile
import time
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from tensorboardX import SummaryWriter

from workload import Workload, rate_factor, read_workloads, standardized_splits

WIDTH, MOMENTUM = 256, 0.9


def initial_state(rng: np.random.Generator, inputs: int, classes: int) -> tuple:
    """The parameters, the norms' running statistics and the momentum."""
    sizes = pairwise([inputs, WIDTH, WIDTH, classes])
    weights = [np.float32(rng.uniform(-1, 1, size) / size[0] ** 0.5) for size in sizes]
    zeros, ones = np.zeros(WIDTH, "f"), np.ones(WIDTH, "f")
    parameters = {"weights": weights, "norms": [(ones, zeros)] * 2, "bias": np.zeros(classes, "f")}
    return parameters, [(zeros, ones)] * 2, jax.tree.map(np.zeros_like, parameters)


def logits(parameters: dict, running: list, x: jax.Array, dtype: type, masks: jax.Array | None = None) -> tuple:
    """It trains if it is given dropout's masks. It also returns the new running statistics."""

    def times(x: jax.Array, weight: jax.Array) -> jax.Array:
        return jnp.matmul(x.astype(dtype), weight.astype(dtype), preferred_element_type=jnp.float32)

    updated = []
    for layer, ((gamma, beta), before) in enumerate(zip(parameters["norms"], running, strict=True)):
        x = times(x, parameters["weights"][layer])
        mean, variance = before if masks is None else (x.mean(0), x.var(0))
        updated.append((before[0] + 0.1 * (mean - before[0]), before[1] + 0.1 * (variance - before[1])))
        x = jnp.maximum((x - mean) * (gamma * jax.lax.rsqrt(variance + 1e-5)) + beta, 0)
        x = x if masks is None else x * masks[layer]
    return times(x, parameters["weights"][-1]) + parameters["bias"], updated


@partial(jax.jit, static_argnames="dtype", donate_argnames="state")
def epoch(state: tuple, splits: dict, batches: tuple, decay: float, dropout: float, dtype: type) -> tuple:
    def step(state: tuple, batch: tuple) -> tuple:
        (parameters, running, velocity), (rows, rate, key) = state, batch
        x, y = (values[rows] for values in splits["train"])
        masks = (jax.random.bits(key, (2, len(rows), WIDTH), jnp.uint16) >= dropout * 2**16) / (1 - dropout)

        def loss(parameters: dict) -> tuple:
            outputs, updated = logits(parameters, running, x, dtype, masks)
            return -jnp.take_along_axis(jax.nn.log_softmax(outputs), y[:, None], 1).mean(), updated

        gradients, running = jax.grad(loss, has_aux=True)(parameters)
        gradients["weights"] = [g + decay * w for g, w in zip(gradients["weights"], parameters["weights"], strict=True)]
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradients)
        parameters = jax.tree.map(lambda p, v, g: p - rate * (g + MOMENTUM * v), parameters, velocity, gradients)
        return (parameters, running, velocity), None

    state = jax.lax.scan(step, state, batches)[0]
    scored = {name: splits[name] for name in ("sample", "dev", "test")}
    return state, {name: (logits(*state[:2], x, dtype)[0].argmax(1) == y).mean() for name, (x, y) in scored.items()}


def run(work: Workload, splits: dict) -> tuple[float, float]:
    rng, (inputs, labels) = np.random.default_rng(work.seed), splits["train"]
    state, steps = initial_state(rng, inputs.shape[1], int(np.max(labels)) + 1), len(labels) // work.batch_size
    rates = np.float32([work.lr * rate_factor(step, steps * work.epochs) for step in range(steps * work.epochs)])
    dtype = jnp.bfloat16 if work.bf16 else jnp.float32
    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        for number, own_rates in enumerate(rates.reshape(work.epochs, steps)):
            started = time.perf_counter()
            rows = rng.permutation(len(labels))[: steps * work.batch_size].reshape(steps, -1)
            batches = rows, own_rates, rng.integers(2**32, size=(steps, 2), dtype=np.uint32)
            state, accuracies = epoch(state, splits, batches, float(work.weight_decay), float(work.dropout), dtype)
            for name, accuracy in accuracies.items():
                writer.add_scalar(f"accuracy/{name}", float(accuracy), number)
        np.savez(f"{folder}/model.npz", *jax.tree.leaves(state[:2]))
    return float(accuracies["test"]), time.perf_counter() - started


if __name__ == "__main__":
    runs = read_workloads()
    arrays = standardized_splits(runs[0].data, runs[0].limit)
    on_device = jax.device_put({name: (x.reshape(len(x), -1), y) for name, (x, y) in arrays.items()})
    for work in runs:
        print(*run(work, on_device))

"""Data made from a formula, whose true answer is known."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from regbench.data.examples import Examples, Inputs, Targets, fingerprints, given_splits
from regbench.data.limits import check_values
from regbench.data.source import Source
from regbench.errors import BadInput
from regbench.settings import Count, Natural, NonNegative, Range


@dataclass(frozen=True, kw_only=True)
class Generated(Source):
    rows: Annotated[int, Range(3)]
    noise: NonNegative
    seed: Natural

    def stream(self, purpose: int) -> np.random.Generator:
        """Returns a generator for one purpose, so that more rows leave the formula and the earlier rows unchanged."""
        return np.random.default_rng([self.seed, purpose])

    def with_noise(self, inputs: np.ndarray, truth: np.ndarray) -> Examples:
        values = truth + self.noise * self.stream(0).standard_normal(self.rows)
        return Examples(
            inputs=Inputs(inputs, {"source": "arrays"}),
            targets=Targets(values.astype(np.float32)[:, None]),
            fingerprints=fingerprints(inputs),
            given=given_splits(self.rows),
        )


@dataclass(frozen=True, kw_only=True)
class Synthetic(Generated):
    """y = bias + w·x + noise, with x ~ N(0, 1) and only the first `informative` weights other than zero."""

    features: Count
    informative: Literal["all"] | Natural
    weight: Literal["random"] | float
    bias: float

    def coefficients(self) -> np.ndarray:
        matter = self.features if self.informative == "all" else self.informative
        if matter > self.features:
            raise BadInput(f"dataset.informative={matter} must be at most dataset.features={self.features}.")
        weights = self.stream(1).standard_normal(matter) if self.weight == "random" else np.full(matter, self.weight)
        return np.pad(weights, (0, self.features - matter))

    def read(self) -> Examples:
        check_values(self.rows, self.features, "Lower dataset.rows or dataset.features.")
        inputs = self.stream(2).standard_normal((self.rows, self.features), np.float32)
        return self.with_noise(inputs, self.bias + np.einsum("nf,f->n", inputs, self.coefficients()))


@dataclass(frozen=True, kw_only=True)
class Curve(Generated):
    """y = sin(πx) + noise, with x uniform on [-1, 1]."""

    def read(self) -> Examples:
        check_values(self.rows, 1, "Lower dataset.rows.")
        inputs = self.stream(2).uniform(-1, 1, (self.rows, 1)).astype(np.float32)
        return self.with_noise(inputs, np.sin(np.pi * inputs[:, 0]))


@dataclass(frozen=True, kw_only=True)
class Modular(Source):
    """Every pair of tokens a and b, with (a + b) mod `modulus` as its class (Power et al., 2022)."""

    modulus: Annotated[int, Range(3, 1000)]

    def read(self) -> Examples:
        pairs = np.indices((self.modulus, self.modulus), np.int32).reshape(2, -1).T.copy()
        sums = pairs.sum(axis=1, dtype=np.int64) % self.modulus
        return Examples(
            inputs=Inputs(pairs, {"source": "arrays"}, vocabulary=self.modulus),
            targets=Targets(sums, tuple(map(str, range(self.modulus)))),
            fingerprints=fingerprints(pairs),
            given=given_splits(len(pairs)),
        )

"""Times one epoch on tables of growing size, and the default run on a small one, with each one's peak memory."""

import tempfile

import numpy as np
import pyarrow as pa
from pyarrow import csv

from timing import REGBENCH, heading, row, timed

# Rows, columns of numbers, the values of one more column of categories, and overrides.
TABLES = [
    (300, 20, 10, []),
    *((rows, 20, 10, ["epochs=1"]) for rows in (100_000, 1_000_000)),
    *((5000, columns, 10, ["epochs=1"]) for columns in (200, 2000)),
    (100_000, 20, 10_000, ["epochs=1"]),
]


def write_table(path: str, rows: int, columns: int, categories: int) -> None:
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((columns, rows), np.float32).round(3)
    towns = np.char.add("town ", rng.integers(categories, size=rows).astype(str))
    target = np.where(numbers[0] * numbers[1] + rng.normal(size=rows) > 0, "yes", "no")
    csv.write_csv(pa.table({f"x{at}": one for at, one in enumerate(numbers)} | {"town": towns, "y": target}), path)


if __name__ == "__main__":
    heading("rows", "numbers", "categories", "length", "seconds", "peak memory")
    for rows, columns, categories, overrides in TABLES:
        with tempfile.TemporaryDirectory() as work:
            write_table(f"{work}/table.csv", rows, columns, categories)
            data = ["dataset=csv", f"dataset.path={work}/table.csv", "dataset.target=y"]
            timing = timed([*REGBENCH, "train", *data, *overrides, f"hydra.run.dir={work}/run"])
        sizes = (f"{size:,}" for size in (rows, columns, categories))
        row(*sizes, " ".join(overrides) or "default", f"{timing.seconds:.1f}", f"{timing.megabytes / 1000:.1f} GB")

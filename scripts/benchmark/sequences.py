"""Times regbench beside a plain script on text and on signals, in CPU seconds of whole processes.

usage: sequences.py TEXTS.csv SIGNALS.npz, such as TREC (columns text and label) and OSULeaf (x_train and y_train)
"""

import resource
import shutil
import sys
import tempfile

import numpy as np

from timing import REGBENCH, heading, row, script, timed


def cpu_seconds(command: list[str]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    timed(command)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    heading("workload", "regbench", "plain PyTorch", "ratio")
    with tempfile.TemporaryDirectory() as work, np.load(sys.argv[2]) as signals:
        shutil.copy(sys.argv[1], f"{work}/data.csv")
        np.savez(f"{work}/data.npz", x=signals["x_train"], y=signals["y_train"])
        for name, source, epochs, batch_size in ("text", "csv", 10, 64), ("signals", "npz", 100, 16):
            path = f"{work}/data.{source}"
            data = [f"dataset={source}", f"dataset.path={path}", *(["dataset.target=label"] if name == "text" else [])]
            keys = f"epochs={epochs} batch_size={batch_size} optimizer=adamw optimizer.lr=3e-3 norm=batch".split()
            ours = cpu_seconds([*REGBENCH, "train", *data, *keys, f"hydra.run.dir={work}/{name}"])
            theirs = cpu_seconds(script("plain_sequences", path, epochs, batch_size))
            row(name, f"{ours:.1f} s", f"{theirs:.1f} s", f"**{theirs / ours:.1f}x**")

"""Cuts the packaged `fashion_small` from Fashion-MNIST: python scripts/cut_fashion_small.py [ROOT]

It takes the first images of each class from each default split of `fashion_mnist`. A split goes by the images'
content, so dividing the small set again puts each image back in the split that it came from.
"""

import sys

import numpy as np

from regbench.data.named import FASHION, FASHION_SMALL, Named

PER_CLASS = {"train": 400, "dev": 100, "test": 200}


def main(root: str | None = None) -> None:
    sizes = {"train_size": "all", "dev_size": 0.1, "test_size": "auto", "split_seed": 0, "folds": None, "fold": 0}
    plain = {"task": "auto", "standardize": True, "label_noise": 0, "class_weight": None}
    full = Named(name="fashion_mnist", root=root, **sizes, **plain).load()
    labels = full.train.targets.new_empty(len(full.train.store))
    rows = []
    for name, split in full.splits.items():
        labels[split.rows] = split.targets
        for label in range(len(FASHION)):
            rows += sorted(split.rows[split.targets == label].tolist())[: PER_CLASS[name]]
    rows.sort()  # test comes last, as in the full set
    images, test = full.train.store[rows].numpy(), PER_CLASS["test"] * len(FASHION)
    np.savez_compressed(FASHION_SMALL, images=images, labels=labels[rows].numpy().astype(np.uint8), test=test)


if __name__ == "__main__":
    main(*sys.argv[1:])

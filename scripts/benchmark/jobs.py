"""The workloads: what regbench is asked, and the same job in the peers' terms."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any


@dataclass
class Job:
    data: str  # a key of DATA
    ours: str
    theirs: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    needs_loader: bool = False  # only the `DataLoader` script can do it


# Overrides that choose the data. {work} is the benchmark's scratch folder, where `inputs.py` writes the files.
DATA = {
    "fashion_small": "",
    "fashion_mnist": "dataset=fashion_mnist",
    **{
        name: f"dataset=npz dataset.path={{work}}/{name}.npz"
        for name in ("cifar", "64px", "224px", "rows_1k", "rows_200k")
    },
}

HEADLINE = {
    "mission": Job("fashion_small", "+reg=mixup norm=group", [{"mixup": 0.4, "norm": "group"}]),
    "augment": Job(
        "fashion_small",
        "+reg=crop+flip+autoaugment+mixup+label_smoothing",
        [{"augment": True, "mixup": 0.4, "smoothing": 0.1}],
        needs_loader=True,
    ),
    "mlp": Job(
        "fashion_mnist",
        "model=mlp +reg=dropout+weight_decay reg.dropout.p=0.2 epochs=10",
        [{"model": "mlp", "dropout": 0.2, "weight_decay": 5e-4, "epochs": 10}],
    ),
    "sweep": Job(
        "fashion_small",
        "-m model=mlp +reg=weight_decay+dropout epochs=10 "
        "reg.weight_decay.lam=0,1e-4,1e-3,1e-2 reg.dropout.p=0,0.1,0.25,0.5",
        [
            {"model": "mlp", "epochs": 10, "weight_decay": lam, "dropout": p}
            for lam, p in product((0, 1e-4, 1e-3, 1e-2), (0, 0.1, 0.25, 0.5))
        ],
    ),
    "other cnn": Job(
        "fashion_small",
        "model.widths=[48,96] batch_size=64 +reg=label_smoothing epochs=15",
        [{"widths": [48, 96], "batch_size": 64, "smoothing": 0.1, "epochs": 15}],
    ),
}


def simple(data: str, extra: str = "", **keys: Any) -> Job:
    ours = [f"{'optimizer.lr' if key == 'lr' else key}={value}" for key, value in keys.items()]
    stack = [f"+reg={extra}"] if extra else []
    teacher = ["reg.distill.teacher={work}/teacher"] if extra == "distill" else []
    return Job(data, " ".join([*ours, *stack, *teacher]), [{**keys, "extra": extra}], needs_loader=bool(extra))


WIDE = {
    "linear": simple("fashion_small", model="linear"),
    **{f"mlp, {norm}": simple("fashion_small", model="mlp", norm=norm) for norm in ("none", "layer")},
    **{f"cnn, {norm}": simple("fashion_small", norm=norm, epochs=10) for norm in ("none", "batch", "layer")},
    "wrn": simple("cifar", model="wrn", epochs=3),
    **{f"resnet18, {norm}": simple("cifar", model="resnet18", norm=norm, epochs=1) for norm in ("batch", "group")},
    "vit": simple("cifar", model="vit", norm="layer", epochs=4),
    "cnn, 64 px": simple("64px", epochs=4),
    "resnet18, 224 px": simple("224px", model="resnet18", epochs=1, batch_size=32),
    "batch size 8": simple("fashion_small", batch_size=8, epochs=3, lr=0.005),
    "batch size 512": simple("fashion_small", batch_size=512, epochs=5),
    **{extra: simple("fashion_small", extra, epochs=1) for extra in ("adversarial", "trades")},
    **{extra: simple("fashion_small", extra, epochs=4) for extra in ("sam", "distill")},
    **{
        f"a Dataset, {name}": Job(
            "fashion_small",
            f"--config-dir {Path(__file__).parent} dataset._target_=loaders.datasets +dataset.augment={augment} "
            "+dataset.file={work}/fashion_small.peer.npz model=mlp epochs=10",
            [{"model": "mlp", "epochs": 10, "augment": augment}],
            needs_loader=True,
        )
        for name, augment in {"fixed": False, "random": True}.items()
    },
    "1,000 rows": simple("rows_1k", model="mlp", epochs=20, batch_size=64, lr=0.01),
    "200,000 rows": simple("rows_200k", model="mlp", epochs=4, batch_size=128, lr=0.05),
}

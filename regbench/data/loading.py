"""Loads the data that a config names. The runs of one process share it for as long as its files are unchanged."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

from torch import Tensor

from regbench.data.dataset import Dataset
from regbench.data.lazy.source import choose_source
from regbench.data.memo import forget_files, state_of

FEWEST_KEPT, MOST_KEPT = 2, 12
SPARE_BYTES = 1 << 28  # for the inputs of all the kept data sets but the largest

_kept: dict[Hashable, Dataset] = {}  # the last one used comes last


def load_data(node: Mapping[str, Any], refit: bool) -> Dataset:
    source = choose_source(node)
    key = (type(source), json.dumps(dict(node), sort_keys=True), refit, state_of(source.files()))
    data = _kept.pop(key, None) or source.load(refit=refit)
    _kept[key] = data
    while len(_kept) > MOST_KEPT or (len(_kept) > FEWEST_KEPT and _extra_bytes() > SPARE_BYTES):
        del _kept[next(iter(_kept))]
    return data


def forget_data() -> None:
    _kept.clear()
    forget_files()


def _extra_bytes() -> int:
    """Returns the bytes of all the kept stores but the largest. Folds that share one store count once."""
    stores = [data.train.store for data in _kept.values()]
    sizes = {store.data_ptr() if isinstance(store, Tensor) else id(store): store.nbytes for store in stores}
    return sum(sizes.values()) - max(sizes.values())

"""Classes as users write them."""

from dataclasses import dataclass

import pytest

from regbench.errors import BadInput
from regbench.regularizers import Regularizer
from regbench.regularizers.building import build_regularizers


@dataclass(frozen=True)
class Frozen(Regularizer):
    alpha: float

    def batch(self, batch, rng):
        return batch


@dataclass
class Misspelt(Regularizer):
    alpha: float

    def bacth(self, batch, rng):
        return batch


class Undecorated(Regularizer):
    alpha: float


def built(kind):
    return build_regularizers({"mine": {"_target_": f"{__name__}:{kind.__name__}", "alpha": 0.1}})[0]


def test_a_dataclass_may_be_frozen():
    assert (built(Frozen).name, built(Frozen).alpha) == ("mine", 0.1)


@pytest.mark.parametrize(("kind", "message"), [(Misspelt, "none of the stages"), (Undecorated, "Put @dataclass")])
def test_a_class_that_cannot_act_is_refused(kind, message):
    with pytest.raises(BadInput, match=message):
        built(kind)

import weakref

import torch

from regbench.evaluation import scoring
from regbench.tasks.kinds import task_for
from tests.data.sources import load


def test_the_outputs_of_earlier_passes_are_not_kept(monkeypatch):
    """Kept, they fragment the heap, and memory grows with the split."""
    monkeypatch.setattr(scoring, "MOST_EXAMPLES", 16)
    data, model, pieces, alive = load("curve"), torch.nn.Linear(1, 1), [], []
    expected = model(data.test.stored())

    def watch(module, inputs, piece):
        alive.append(sum(earlier() is not None for earlier in pieces))
        pieces.append(weakref.ref(piece))

    model.register_forward_hook(watch)
    outputs = scoring.Scorer(task_for(data.schema), {}, torch.device("cpu")).outputs(model, data.test)
    assert torch.allclose(outputs, expected, atol=1e-6)
    assert len(alive) > 2 and max(alive) <= 1

"""A model as its users meet it: raw inputs in, and answers in their own terms out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from regbench.data.dataset import as_raw
from regbench.data.schema import Schema
from regbench.data.sequences import as_signals
from regbench.errors import BadInput, refusing
from regbench.models.network import Network
from regbench.settings import Positive, convert
from regbench.tasks.kinds import task_for

VALUES_AT_ONCE = 400_000


class TrainedModel(nn.Module):
    """A saved model, which maps raw inputs to logits or to the target's values.

    Raw inputs are images as NCHW floats in [0, 1], rows, signals or ids.
    """

    def __init__(self, network: Network, schema: Schema, trained_on: np.ndarray) -> None:
        super().__init__()
        self.network, self.schema, self.trained_on = network, schema, trained_on
        self.classes = list(schema.classes or schema.labels)
        self.task = task_for(schema)

    @property
    def threshold(self) -> float | None:
        """The probability from which the rarer of two classes, or any of several labels, is predicted."""
        return self.task.threshold

    def forward(self, inputs: Tensor) -> Tensor:
        return self.task.answers(self.network(inputs))

    def predict(self, examples: Any) -> np.ndarray:
        """Returns each example's class name, its value in the target's units, or a 0 or 1 for each label.

        `examples` is a DataFrame, or one text or PIL image or a list of them, which get the run's own preparation; or
        it is an array of raw inputs.
        """
        return self.task.named(self.task.predictions(self._outputs(examples)))

    def predict_proba(self, examples: Any, temperature: float = 1) -> np.ndarray:
        """Returns each example's probabilities, in the order of `classes`. `regbench eval` fits a temperature."""
        temperature = convert("temperature", temperature, Positive)
        return self.task.probabilities(self.task.answers(self._outputs(examples)) / temperature).numpy()

    def _outputs(self, examples: Any) -> Tensor:
        stored = self._stored(examples)
        size = max(VALUES_AT_ONCE // self.schema.size, 4)
        was_training = self.training
        try:
            with torch.no_grad():
                self.eval()
                device = self.network.mean.device
                return torch.cat([self.network(as_raw(part.to(device))).cpu() for part in stored.split(size)])
        finally:
            self.train(was_training)

    def _stored(self, examples: Any) -> Tensor:
        from PIL.Image import Image

        from regbench.data import new_inputs

        if hasattr(examples, "columns"):
            return new_inputs.from_frame(self.schema, examples)
        if "text" in self.schema.preparation and getattr(examples, "ndim", 1) == 1:
            several = isinstance(examples, Iterable) and not isinstance(examples, str)
            return new_inputs.from_strings(self.schema, list(examples) if several else [examples])
        if self.schema.kind == "tokens":
            with refusing("predict takes an array of ids, (examples, length)"):
                ids = np.asarray(examples.cpu() if isinstance(examples, Tensor) else examples)
            return new_inputs.from_ids(self.schema, ids, "the array")
        if hasattr(examples, "to_frame"):
            raise BadInput("predict takes a DataFrame, and this is a Series. For one row, write frame.iloc[[0]].")
        listed = [examples] if isinstance(examples, Image) else examples
        if (
            isinstance(listed, list | tuple)
            and (listed or self.schema.pixels)
            and all(isinstance(example, Image) for example in listed)
        ):
            return new_inputs.from_images(self.schema, listed)
        shape = tuple(self.schema.shape)
        if self.schema.kind == "signals" and isinstance(examples, np.ndarray) and examples.shape[1:] != shape:
            examples = as_signals(examples, self.schema.preparation)  # They may be laid out as in the run's own file.
        if isinstance(examples, np.ndarray | Tensor) and examples.shape[1:] == shape:
            values = examples if isinstance(examples, Tensor) else torch.from_numpy(examples.copy())
            if (wrong := ~values.isfinite().flatten(1).all(1)).any():
                raise BadInput(f"Example {int(wrong.nonzero()[0])} holds NaN or infinity: every value must be finite.")
            if self.schema.pixels and values.dtype != torch.uint8 and (values.float() > 1.5).any():
                white = max(self.schema.preparation.get("divide_by", 255), 255)
                raise BadInput(f"predict takes pixels as bytes, or as floats from 0 to 1. Divide these by {white}.")
            return values if self.schema.pixels and values.dtype == torch.uint8 else values.float()
        given = f"the shape {tuple(examples.shape)}" if hasattr(examples, "shape") else f"a {type(examples).__name__}"
        takes = "PIL images" if self.schema.kind == "images" else "a DataFrame"
        raise BadInput(f"predict takes {takes}, or an array of examples that each have the shape {shape}; not {given}.")

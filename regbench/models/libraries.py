"""The image models of torchvision and timm, fresh or pretrained."""

import sys
from abc import abstractmethod
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput, refusing, suggest
from regbench.models.adapted import Adapted
from regbench.models.memory import within_memory
from regbench.models.network import Architecture
from regbench.models.norms import Norm, OwnNorm
from regbench.models.swaps import fit_channels
from regbench.progress import working
from regbench.settings import Auto, Range

MOST_ENLARGED = 4  # beyond this, small images cost more and gain little
HEAD_GAIN = 5.0  # a new head must learn far faster than the pretrained weights under it may move
NAMES_SHOWN = ("resnet18", "resnet50", "efficientnet_b0", "convnext_tiny")


class Published(NamedTuple):
    """The inputs that a model was made for."""

    side: int
    least_side: int  # equal to `side` where the model takes no other size
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class LibraryModel(Architecture):
    name: str
    pretrained: bool
    freeze: bool
    size: Annotated[int, Range(1, 2048)] | Auto

    @abstractmethod
    def published(self) -> Published:
        """Returns the inputs that the model was made for.

        It refuses any name outside the library's own list, so that a name in a saved file cannot fetch other code.
        """

    @abstractmethod
    def create(self, outputs: int, download: bool) -> tuple[nn.Module, list[nn.Module]]:
        """Returns the model, and the new heads that the library has given it, if any."""

    @property
    def fine_tunes(self) -> bool:
        return self.pretrained and not self.freeze

    @property
    def pretrained_side(self) -> int | None:
        return self.published().side if self.pretrained else None

    def for_data(self, schema: Schema) -> "LibraryModel":
        return replace(self, size=self._side(schema))

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        return self._build(schema, norm, download=self.pretrained)

    def rebuild(self, schema: Schema, norm: Norm) -> nn.Module:
        return self._build(schema, norm, download=False)

    @within_memory()
    def _build(self, schema: Schema, norm: Norm, download: bool) -> nn.Module:
        if self.freeze and not self.pretrained:
            raise BadInput("model.freeze=true would keep random weights. Add model.pretrained=true.")
        published, side, name = self.published(), self._side(schema), f"model.name={self.name}"
        if download:
            with (
                refusing(
                    f"The weights of {name} cannot be fetched", "Check the network, or set model.pretrained=false."
                ),
                working(f"Loading the weights of {self.name}"),
                redirect_stdout(sys.stderr),  # torch.hub tells of a download on standard output
            ):
                model, heads = self.create(schema.outputs, download)
        else:
            with refusing(f"{name} cannot be built"):
                model, heads = self.create(schema.outputs, download)
        channels, *shape = schema.shape
        if channels not in (1, 3):
            fit_channels(model, channels)
        square = published.least_side == published.side
        size = [side if square else round(length * side / min(shape)) for length in shape]
        entrance = Entrance(schema, size, published if self.pretrained else None)
        adapted = Adapted(model, name, entrance, advice=f"It was made for model.size={published.side}.")
        # The weights were tuned to their batch norms' statistics, and small batches of new data would upset both.
        if self.pretrained and isinstance(norm, OwnNorm):
            adapted.freeze_statistics()
        adapted.fit(schema, norm, self.freeze, new_head=not heads, heads=heads)
        if self.fine_tunes:
            adapted.quicken_head(HEAD_GAIN)
        return adapted

    def _side(self, schema: Schema) -> int:
        own, published = min(self.image_shape(schema)[1:]), self.published()
        if self.size != "auto":
            return self.size
        if published.least_side == published.side:
            return published.side
        return max(own, published.least_side, min(MOST_ENLARGED * own, published.side) if self.pretrained else 0)


class Entrance(nn.Module):
    """Converts the data's standardized images to the size, colours and statistics that the model expects."""

    scale: Tensor
    shift: Tensor

    def __init__(self, schema: Schema, size: list[int], published: Published | None) -> None:
        super().__init__()
        self.size = None if size == list(schema.shape[1:]) else size
        self.shrinks = size[0] < schema.shape[1]
        scale = torch.ones(3 if schema.shape[0] == 1 else schema.shape[0])
        shift = torch.zeros_like(scale)
        if published and schema.pixels and len(scale) == 3:
            mean, std = (torch.tensor(schema.mean), torch.tensor(schema.std)) if schema.standardize else (shift, scale)
            scale, shift = std / torch.tensor(published.std), (mean - torch.tensor(published.mean))
            shift = shift / torch.tensor(published.std)
        self.register_buffer("scale", scale.view(-1, 1, 1))
        self.register_buffer("shift", shift.view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        images = torch.addcmul(self.shift, images, self.scale)
        if self.size is None:
            return images
        return F.interpolate(images, self.size, mode="bilinear", antialias=self.shrinks)


@dataclass(frozen=True)
class Torchvision(LibraryModel):
    def _weights(self) -> tuple[str, Any]:
        from torchvision import models

        name, _, tag = self.name.partition(".")
        if name not in (names := models.list_models(models)):
            raise BadInput(f"model.name={self.name} is not a classifier of torchvision's. {suggest(name, names)}")
        known = models.get_model_weights(name).__members__
        if (tag or "DEFAULT").upper() not in known:
            raise BadInput(f"model.name={self.name} names no weights of {name}. {suggest(tag, known)}")
        return name, known[(tag or "DEFAULT").upper()]

    def published(self) -> Published:
        weights = self._weights()[1]
        preset = weights.transforms()
        return Published(preset.crop_size[0], max(weights.meta["min_size"]), tuple(preset.mean), tuple(preset.std))

    def create(self, outputs: int, download: bool) -> tuple[nn.Module, list[nn.Module]]:
        from torchvision import models

        name, weights = self._weights()
        # What torchvision sets along with the weights, which a model rebuilt without them needs too.
        keys: dict[str, Any] = {"image_size": self.published().side} if name.startswith("vit_") else {}
        if name in ("googlenet", "inception_v3"):
            keys = {"transform_input": self.pretrained, "init_weights": False}
        model = models.get_model(name, weights=weights if download else None, **keys)
        for auxiliary in "AuxLogits", "aux1", "aux2":  # these heads are regularizers, and none acts unless listed
            if hasattr(model, auxiliary):
                setattr(model, auxiliary, None)
                model.aux_logits = False
        return model, []


@dataclass(frozen=True)
class Timm(LibraryModel):
    def published(self) -> Published:
        timm = _import_timm()
        name, _, tag = self.name.partition(".")
        if ":" in self.name or "/" in self.name:
            raise BadInput(
                f"model.name={self.name} is not in timm's own list, so a saved model could not be rebuilt offline. "
                "Give a name such as resnet18.a1_in1k, or wrap it in a class of your own (model._target_=)."
            )
        if not timm.is_model(name):
            hint = suggest(name, timm.list_models())
            hint = hint if hint.startswith("Did") else f"Try {', '.join(NAMES_SHOWN)}."
            raise BadInput(f"model.name={self.name} is not a model of timm's. {hint}")
        tagged = timm.list_pretrained(f"{name}.*")
        if tag and self.name not in tagged:
            raise BadInput(f"model.name={self.name} names no weights of {name}. {suggest(self.name, tagged)}")
        if self.pretrained and not timm.models.is_model_pretrained(self.name):
            raise BadInput(f"model.pretrained=true will not do: timm has no weights for {self.name}.")
        card = timm.models.get_pretrained_cfg(self.name) or timm.models.PretrainedCfg()
        side = card.input_size[-1]
        least = side if card.fixed_input_size else (card.min_input_size or [32])[-1]
        return Published(side, least, card.mean, card.std)

    def create(self, outputs: int, download: bool) -> tuple[nn.Module, list[nn.Module]]:
        timm = _import_timm()
        published = self.published()
        has_fixed_size = published.least_side == published.side
        keys = {"img_size": self.size} if has_fixed_size and self.size not in ("auto", published.side) else {}
        model = timm.create_model(self.name, pretrained=download, num_classes=outputs, **keys)
        heads = model.get_classifier()
        return model, list(heads) if isinstance(heads, tuple) else [heads]


def _import_timm() -> Any:
    try:
        import timm
    except ImportError as error:
        raise BadInput("model=timm needs the timm package. Install it with: pip install timm") from error
    return timm

"""TensorBoard's event file, written with its own record classes: torch's writer is slower to import and to run."""

import io
import math
import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_FLOAT, DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter

PICTURE_SIDE = 256  # pixels, about


class Events:
    def __init__(self, folder: Path | None, first_step: int = 0) -> None:
        """Starts an event file in `folder`, or keeps no events if that is None.

        TensorBoard forgets what earlier files in the folder hold from `first_step` on.
        """
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        self._records = RecordWriter((folder / name).open("xb") if folder else io.BytesIO())
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def close(self) -> None:
        self._records.close()

    def scalars(self, figures: Mapping[str, float], step: int) -> None:
        self._summary([Summary.Value(tag=tag, simple_value=value) for tag, value in figures.items()], step)

    def hparams(self, values: Mapping[str, Any], row: str) -> None:
        """Records the run's hyperparameters.

        It writes only the start of a session, in the run's own file. TensorBoard finds the columns and metrics itself.
        """
        data = HParamsPluginData()
        data.session_start_info.group_name = row
        for key, value in values.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                data.session_start_info.hparams[key].number_value = value
            elif value is not None:
                data.session_start_info.hparams[key].string_value = str(value)
        self._plugin("hparams", "_hparams_/session_start_info", TensorProto(dtype=DT_FLOAT), data.SerializeToString())

    def overlays(self, metrics: list[str]) -> None:
        """Adds a chart for each metric under Custom Scalars, with all its splits overlaid."""
        charts = [
            layout_pb2.Chart(title=metric, multiline=layout_pb2.MultilineChartContent(tag=[f"^{metric}/"]))
            for metric in metrics
        ]
        layout = layout_pb2.Layout(category=[layout_pb2.Category(title="train, dev and test", chart=charts)])
        tensor = TensorProto(dtype=DT_STRING, string_val=[layout.SerializeToString()])
        self._plugin("custom_scalars", "custom_scalars__config__", tensor)

    def picture(self, tag: str, inputs: np.ndarray, step: int) -> None:
        """Records images of shape (n, channels, height, width), with values in [0, 1], as one grid."""
        across = max(min(PICTURE_SIDE // inputs.shape[3], len(inputs)), min(2, len(inputs)))
        down = max(min(len(inputs) // across, math.ceil(across / 2)), 1)
        shown = inputs[: across * down, : 3 if inputs.shape[1] >= 3 else 1]
        tiles = np.pad(np.nan_to_num(shown).clip(0, 1), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1)
        grid = np.block([list(row) for row in tiles.reshape(down, across, *tiles.shape[1:])])
        pixels = (grid * 255).round().astype(np.uint8)
        image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
        image.save(png := io.BytesIO(), "PNG", compress_level=1)
        encoded = Summary.Image(height=image.height, width=image.width, encoded_image_string=png.getvalue())
        self._summary([Summary.Value(tag=tag, image=encoded)], step)

    def _plugin(self, plugin: str, tag: str, tensor: TensorProto, content: bytes = b"") -> None:
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))
        self._summary([Summary.Value(tag=tag, tensor=tensor, metadata=metadata)], 0)

    def _summary(self, values: list[Summary.Value], step: int) -> None:
        self._write(step=step, summary=Summary(value=values))

    def _write(self, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **content).SerializeToString())
        self._records.flush()

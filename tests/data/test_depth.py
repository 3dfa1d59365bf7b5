"""Images of more than 8 bits keep their values, from the file to the model."""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from regbench.data.images.size import size_for
from regbench.data.migration import FOLDER, NPZ, from_format_1
from regbench.data.new_inputs import from_images, read_new
from regbench.errors import BadInput
from tests.data.sources import load

RANDOM = np.random.default_rng(0)
LABELS = np.arange(16) // 8
SHAPE = (16, 9, 7)
KINDS = {  # the images, and their white
    "12 bits": (RANDOM.integers(0, 4096, SHAPE).astype(np.uint16), None),
    "14 bits": (RANDOM.integers(0, 2**14, SHAPE).astype(np.uint16), None),
    "a faint pattern on a bright ground": (RANDOM.integers(50_000, 50_200, SHAPE).astype(np.uint16), None),
    "16 bits": (RANDOM.integers(0, 2**16, SHAPE).astype(np.uint16), 65535),
    "signed": (RANDOM.integers(-1000, 3000, SHAPE).astype(np.int32), None),
    "pressures": (RANDOM.uniform(950, 1050, SHAPE).astype(np.float32), None),
    "small floats": (RANDOM.uniform(0, 0.01, SHAPE).astype(np.float32), None),
    "shares": (RANDOM.random(SHAPE, np.float32), 1),
    "dim bytes as shares": ((RANDOM.integers(0, 9, SHAPE) / 255).astype(np.float32), 1),
}


def paths(folder, extension="tif"):
    for label in set(LABELS):
        (folder / f"class {label}").mkdir(parents=True, exist_ok=True)
    return [folder / f"class {label}" / f"{number:02}.{extension}" for number, label in enumerate(LABELS)]


def saved(folder, images):
    for path, image in zip(paths(folder), images, strict=True):
        Image.fromarray(image).save(path)
    return folder


@pytest.fixture
def read(tmp_path):
    return lambda path, **keys: load("folder", path=path, root=tmp_path / "cache", **keys)


@pytest.mark.parametrize("kind", KINDS)
def test_files_and_arrays_keep_their_values(tmp_path, read, kind):
    images, white = KINDS[kind]
    expected = torch.from_numpy(images.astype(np.float32) / np.float32(white or 1))[:, None]
    folder = saved(tmp_path / "scans", images)
    np.savez(tmp_path / "scans.npz", x=images, y=LABELS)
    for data in read(folder), read(folder), load("npz", path=tmp_path / "scans.npz"):
        assert data.schema.pixels == (white is not None) and torch.equal(data.train.store, expected)
        assert torch.equal(read_new(data.schema, folder).inputs, expected)
        assert torch.equal(read_new(data.schema, tmp_path / "scans.npz").inputs, expected)
        assert torch.equal(from_images(data.schema, [Image.fromarray(images[3])]), expected[3:4])


def test_resizing_keeps_the_units(tmp_path, read):
    levels = 1000.25 + np.arange(16, dtype=np.float32)
    data = read(saved(tmp_path / "scans", levels[:, None, None] + np.zeros(SHAPE, np.float32)), size=4, channels=3)
    assert data.schema.shape == (3, 4, 4) and np.allclose(data.train.store, levels[:, None, None, None], atol=1e-3)


def write_colour_png(path, image):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 16, 2, 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in image))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b""))


def write_colour_tiff(path, image, compress=False):
    strip = image.astype("<u2").tobytes()
    strip = zlib.compress(strip) if compress else strip
    height, width, _ = image.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if compress else 1, 262: 2, 273: 8, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + struct.pack("<H", 8) + entries + bytes(4))


@pytest.mark.parametrize(
    ("extension", "write"),
    [("png", write_colour_png), ("tif", write_colour_tiff), ("tif", lambda *given: write_colour_tiff(*given, True))],
)
def test_colour_files_keep_all_16_bits(tmp_path, read, extension, write):
    images = RANDOM.integers(0, 4096, (*SHAPE, 3))
    for path, image in zip(paths(tmp_path / "scans", extension), images, strict=True):
        write(path, image)
    assert np.array_equal(read(tmp_path / "scans").train.store, images.transpose(0, 3, 1, 2))


def test_among_bytes_a_deep_file_is_rounded_only_if_it_survives(tmp_path, read):
    photos = list(RANDOM.integers(0, 256, SHAPE, np.uint8))
    data = read(saved(tmp_path / "photos", [photos[0].astype(np.uint16) * 257, *photos[1:]]))
    assert np.array_equal(data.train.store[:, 0], photos)
    with pytest.raises(BadInput, match=r"00\.tif runs from .* would be lost"):
        read_new(data.schema, saved(tmp_path / "pressures", KINDS["pressures"][0]))
    with pytest.raises(BadInput, match=r"15\.tif runs from .* would be lost"):
        read(saved(tmp_path / "mixed", [*photos[1:], KINDS["12 bits"][0][0]]))
    with pytest.raises(BadInput, match="has 8 bits"):
        read_new(read(tmp_path / "pressures").schema, tmp_path / "photos")


def test_a_value_that_is_not_finite_is_refused(tmp_path, read):
    images = KINDS["pressures"][0].copy()
    images[5, 0, 0] = np.nan
    with pytest.raises(BadInput, match=r"05\.tif holds NaN"):
        read(saved(tmp_path / "scans", images))


def test_a_format_1_node_reads_as_it_did(tmp_path):
    images = KINDS["12 bits"][0]
    (saved(tmp_path / "scans", images) / "labels.csv").write_text("file,label\n00.tif,a\n01.tif,b")
    np.savez(tmp_path / "scans.npz", x=images, y=LABELS)
    folder = from_format_1({"_target_": FOLDER, "path": str(tmp_path / "scans"), "size": "auto"})
    assert size_for(folder, 224) == folder
    data = load("folder", root=tmp_path / "cache", **folder)
    assert np.array_equal(data.train.store[:, 0], (images / 257).round())
    assert torch.equal(read_new(data.schema, tmp_path / "scans").inputs, data.train.store)
    data = load("npz", **from_format_1({"_target_": NPZ, "path": str(tmp_path / "scans.npz")}))
    assert data.schema.pixels and np.allclose(data.train.store[:, 0], images / 65535)

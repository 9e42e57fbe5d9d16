"""Height maps keep all their levels, and cells with no data do not flatten them."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from handspring import InputError
from handspring.envs.terrain.height_field import read_height_map

ROWS, COLUMNS = np.mgrid[:32, :40]
HILLS = np.sin(COLUMNS / 6) * np.cos(ROWS / 6)
HILLS = (HILLS - HILLS.min()) / np.ptp(HILLS)


@pytest.mark.parametrize(
    ("mark", "kind", "tags"),
    [
        (-9999, "f4", {}),
        (np.nan, "f4", {}),
        (-3.4e38, "f4", {}),
        (-32768, "i4", {}),
        (0, "u2", {42113: "0"}),
    ],
)
def test_cells_with_no_data_are_filled(mark, kind, tags, tmp_path):
    heights = (3000 + 1000 * HILLS).astype(kind)
    heights[0, :2] = heights[5, 5] = mark
    Image.fromarray(heights).save(tmp_path / "a.tif", tiffinfo=tags)
    found = read_height_map(tmp_path / "a.tif")
    assert_allclose(found, HILLS, atol=0.09)
    assert_allclose(found[6:], HILLS[6:], atol=0.002)


def test_transparent_cells_are_filled(tmp_path):
    pixels = np.dstack([155 + 100 * HILLS, np.full_like(HILLS, 255)]).astype("u1")
    pixels[5, 5] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert_allclose(read_height_map(tmp_path / "a.png"), HILLS, atol=0.09)


@pytest.mark.parametrize(
    ("cells", "mark", "cause"), [(1, 65535, "would leave the rest flat"), (30, -9999, "over half")]
)
def test_a_map_that_cannot_be_filled_is_refused(cells, mark, cause, tmp_path):
    heights = (100 + 10 * HILLS).astype("f4")
    heights[:cells] = mark
    Image.fromarray(heights).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=cause):
        read_height_map(tmp_path / "a.tif")


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    colours = {2: 4, 3: 2, 4: 6}[pixels.shape[2]]
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, colours, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + data, b"IEND"]))


def tiff(pixels, deflated):
    data = pixels.astype("<u2").tobytes()
    data = zlib.compress(data) if deflated else data
    tags = {256: pixels.shape[1], 257: len(pixels), 258: 16, 259: 8 if deflated else 1, 262: 2}
    tags |= {273: 8 + 2 + 12 * 9 + 4, 277: 3, 278: len(pixels), 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + data


@pytest.mark.parametrize("form", ["RGB", "RGBA", "LA", "TIFF", "deflated TIFF"])
def test_sixteen_bit_colour_keeps_every_level(form, tmp_path):
    grey = np.round(30000 + 2000 * HILLS)
    pixels = np.dstack([grey] * (1 if form == "LA" else 3) + [0 * grey + 65535] * ("A" in form))
    (tmp_path / "a").write_bytes(tiff(pixels, form != "TIFF") if "TIFF" in form else png(pixels))
    assert_allclose(read_height_map(tmp_path / "a"), HILLS, atol=5e-4)

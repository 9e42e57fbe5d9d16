"""Terrain from an image. Its right is +X, its top is +Y, and its centre is the origin."""

import io
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.files import read_bytes
from handspring.envs.terrain.ground import EDGE, STRIDE
from handspring.envs.terrain.keys import TerrainKeys

MAX_IMAGE_BYTES, MAX_PIXELS = 64 * 2**20, 4097**2
MAX_POINTS = 257
"""Along each side. A larger image is reduced, as finer cells make collisions slow."""
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_LOOK_AROUND = 3.0
_GDAL_NO_DATA = 42113  # a TIFF tag
_USUAL_NO_DATA = (-999, -9999, -32767, -32768, -99999)
_OUTLYING = 20  # times the relief of all the other cells
_LOW_BYTES = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}


def read_height_map(path: Path) -> np.ndarray:
    """[rows, columns] from 0 at the darkest point to 1 at the brightest."""
    from PIL import Image

    data = read_bytes(path, MAX_IMAGE_BYTES)
    too_large = InputError(f"{path}: has more pixels than the limit of 4097 by 4097. Reduce it.")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            heights = _heights(image, data)
    except Image.DecompressionBombError:
        raise too_large from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{path}: cannot be read as an image. Save it again as a PNG.") from None
    grey = Image.fromarray(_filled(heights, path))
    grey.thumbnail((MAX_POINTS, MAX_POINTS), Image.Resampling.BOX, reducing_gap=None)
    values = np.asarray(grey)
    if min(values.shape) < 2 or not 0 < np.ptp(values) < np.inf:
        raise InputError(
            f"{path}: a height map needs at least 2 by 2 pixels, of more than one brightness. For "
            "level ground, use --terrain flat."
        )
    return (values - values.min()) / np.ptp(values)


def _heights(image: Any, data: bytes) -> np.ndarray:
    """Each pixel's brightness in full depth, and NaN where the image says that it has no data."""
    from PIL import Image, ImageOps

    def brightness(image: Image.Image) -> np.ndarray:
        return np.array(ImageOps.exif_transpose(image).convert("F"))

    marks = [*_USUAL_NO_DATA, float(getattr(image, "tag_v2", {}).get(_GDAL_NO_DATA, "nan"))]
    # Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low.
    tiles = [tile._replace(args=_other_bytes(tile.args)) for tile in image.tile]
    is_deep = image.mode in ("RGB", "RGBA") and tiles != image.tile
    heights = brightness(image)
    if is_deep:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as low:
            is_grey, low.tile = low.tile[0].args == "LA;16B", tiles
            upright = ImageOps.exif_transpose(low)
            heights = 256 * heights + brightness(upright.getchannel("G") if is_grey else upright)
    heights[np.isin(heights, marks) | ~(np.abs(heights) < 1e30)] = np.nan
    if image.has_transparency_data:
        heights[np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))[..., 3] == 0] = np.nan
    return heights


def _other_bytes(arguments: Any) -> Any:
    """A decoder's arguments, the first of which is the layout of a pixel."""
    if isinstance(arguments, tuple):
        return _other_bytes(arguments[0]), *arguments[1:]
    if arguments == "LA;16B":  # read as four bytes, the second is the low one
        return "RGBA"
    stem, depth = str(arguments)[:-4], str(arguments)[-4:]
    return stem + _LOW_BYTES[depth] if stem.startswith("RGB") and depth in _LOW_BYTES else arguments


def _filled(heights: np.ndarray, path: Path) -> np.ndarray:
    """Each cell with no data takes the height of the nearest that has some."""
    empty = np.isnan(heights)
    if empty.mean() > 0.5:
        raise InputError(f"{path}: over half of it is transparent or has no data. Crop or fill it.")
    levels = np.unique(heights[~empty])
    for odd, others in ((levels[0], levels[1:]), (levels[-1], levels[:-1])):
        if len(others) > 16 and np.abs(others - odd).min() > _OUTLYING * np.ptp(others):
            raise InputError(
                f"{path}: some cells are {odd:g}, and all others {others[0]:g} to {others[-1]:g}, "
                "which would leave the rest flat. If they have no data, make them NaN, -9999 or "
                "transparent, and they will be filled."
            )
    if not empty.any():
        return heights
    from scipy import ndimage  # would delay every refusal of bad input

    log.info(f"{path}: {empty.sum():,} cells with no data take the heights of those beside them.")
    nearest = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
    return heights[tuple(nearest)]


class HeightField:
    def __init__(self, keys: TerrainKeys, height_map: np.ndarray) -> None:
        from scipy import ndimage  # would delay every refusal of bad input

        self._interpolate, self._top = ndimage.map_coordinates, keys.terrain_height
        self._heights = keys.terrain_height * height_map[::-1].astype(float)
        self._cell = keys.terrain_width / (height_map.shape[1] - 1)
        self._halves = self._cell * (np.array(height_map.shape[::-1]) - 1) / 2
        self._levels = ndimage.uniform_filter(self._heights, self._cells(STRIDE), mode="nearest")

        steepness = np.hypot(*np.gradient(self._heights, self._cell))
        around = ndimage.uniform_filter(steepness, self._cells(_LOOK_AROUND))
        underfoot = ndimage.maximum_filter(steepness, self._cells(2 * STRIDE))
        shares = np.stack(np.meshgrid(*[np.linspace(-0.6, 0.6, 25)] * 2), -1).reshape(-1, 2)
        spots = shares * self._halves
        footing = self._sample(underfoot, spots)
        spots = spots[footing <= np.median(footing)]
        self.starts = spots[np.argsort(self._sample(around, spots), kind="stable")]
        # The hardest third all count as full difficulty, so that a good policy has variety.
        self.difficulties = np.minimum(np.linspace(0, 1.5, len(spots)), 1)

    def heights(self, points: np.ndarray) -> np.ndarray:
        return self._sample(self._heights, points)

    def levels(self, points: np.ndarray) -> np.ndarray:
        return self._sample(self._levels, points)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(points[..., :2]) <= self._halves - EDGE).all(axis=-1)

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        rows, columns = self._heights.shape
        field = spec.add_hfield(name="terrain", nrow=rows, ncol=columns)
        field.size, field.userdata = [*self._halves, self._top, 1], self._heights.ravel()
        kind, color = mujoco.mjtGeom.mjGEOM_HFIELD, [0.66, 0.75, 0.62, 1]
        return [spec.worldbody.add_geom(type=kind, hfieldname="terrain", rgba=color)]

    def _cells(self, metres: float) -> int:
        return 2 * round(metres / self._cell / 2) + 1

    def _sample(self, grid: np.ndarray, points: np.ndarray) -> np.ndarray:
        cells = (points[..., :2].reshape(-1, 2) + self._halves) / self._cell
        return self._interpolate(grid, cells.T[::-1], order=1).reshape(points.shape[:-1])

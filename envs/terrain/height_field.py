"""Terrain from an image. Its right is +X, its top is +Y, and its centre is the origin."""

import io
from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_bytes
from handspring.envs.terrain.ground import EDGE, STRIDE
from handspring.envs.terrain.keys import TerrainKeys

MAX_IMAGE_BYTES, MAX_PIXELS = 64 * 2**20, 4097**2
MAX_POINTS = 257
"""Along each side. A larger image is reduced, as finer cells make collisions slow."""
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_LOOK_AROUND = 3.0


def read_height_map(path: Path) -> np.ndarray:
    """[rows, columns] from 0 at the darkest point to 1 at the brightest."""
    from PIL import Image, ImageOps

    data = io.BytesIO(read_bytes(path, MAX_IMAGE_BYTES))
    too_large = InputError(f"{path}: has more pixels than the limit of 4097 by 4097. Reduce it.")
    try:
        with Image.open(data, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            grey = ImageOps.exif_transpose(image).convert("F")
    except Image.DecompressionBombError:
        raise too_large from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{path}: cannot be read as an image. Save it again as a PNG.") from None
    grey.thumbnail((MAX_POINTS, MAX_POINTS), Image.Resampling.BOX, reducing_gap=None)
    values = np.asarray(grey)
    if min(values.shape) < 2 or not 0 < np.ptp(values) < np.inf:
        raise InputError(
            f"{path}: a height map needs at least 2 by 2 pixels, of more than one brightness. For "
            "level ground, use --terrain flat."
        )
    return (values - values.min()) / np.ptp(values)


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

"""A glTF animation's curves, and their values at evenly spaced frames."""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import Document, Json, position

_WIDTHS = {"translation": 3, "rotation": 4, "scale": 3}
_USUAL_RATES = 30, 24, 25, 60, 48, 50, 90, 100, 120, 240
_LOWEST_RATE, _RATE_OTHERWISE = 9.5, 60


class Curve(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    """A cubic spline has three rows for each time: its slope in, its value and its slope out."""
    interpolation: str

    def at(self, times: np.ndarray) -> np.ndarray:
        """[len(times), width]. A rotation is (w, x, y, z). Outside its times, a curve is level."""
        cubic = self.interpolation == "CUBICSPLINE"
        keys = self.values[1::3] if cubic else self.values
        place = np.interp(times, self.times, np.arange(len(keys)))
        before = (place + 0.01 * (self.interpolation == "STEP")).astype(int)  # times are rounded
        after, share = np.minimum(before + 1, len(keys) - 1), (place - before)[:, None]
        start, end, is_rotation = keys[before], keys[after], keys.shape[1] == 4
        if cubic:
            span = (self.times[after] - self.times[before])[:, None]
            leaving, arriving = self.values[3 * before + 2], self.values[3 * after]
            slopes = span * share * (1 - share) * ((1 - share) * leaving - share * arriving)
            start = start + (end - start) * share**2 * (3 - 2 * share) + slopes
        elif self.interpolation == "LINEAR" and is_rotation:
            step = rotations.from_rotvec(share * rotations.difference(start, end))
            start = rotations.multiply(start, step)
        elif self.interpolation == "LINEAR":
            start = start + share * (end - start)
        return unit_quats(start) if is_rotation else start


def unit_quats(quats: np.ndarray) -> np.ndarray:
    if (rotations.length(quats) < 1e-6).any():
        raise ValueError("a rotation is all zeros")
    return rotations.normalize(quats)


def channels_of(document: Document, animation: Json) -> dict[tuple[int, str], Json]:
    """The sampler of each channel that moves a node, by that node and the property."""
    found, samplers = {}, animation["samplers"]
    for channel in animation["channels"]:
        target = channel["target"]
        if "node" in target and target["path"] in _WIDTHS:
            node = position(target["node"], document.tree["nodes"], "nodes")
            sampler = position(channel["sampler"], samplers, "samplers")
            found[node, target["path"]] = samplers[sampler]
    return found


def key_times(document: Document, animation: Json) -> list[np.ndarray]:
    inputs = {sampler["input"] for sampler in channels_of(document, animation).values()}
    return [document.values(index)[:, 0] for index in sorted(inputs)]


def read_curve(document: Document, sampler: Json, path: str) -> Curve:
    times, values = document.values(sampler["input"])[:, 0], document.values(sampler["output"])
    interpolation = sampler.get("interpolation", "LINEAR")
    rows = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}[interpolation] * len(times)
    if values.shape != (rows, _WIDTHS[path]) or not rows or (np.diff(times) < 0).any():
        raise ValueError(f"a {path} curve does not have one value for each of its rising times")
    return Curve(times, np.roll(values, 1, axis=1) if path == "rotation" else values, interpolation)


def frame_time_of(times: list[np.ndarray]) -> float:
    """glTF states no frame rate, so this is the one on whose frames the keys lie."""
    densest, start = max(times, key=len), min(own[0] for own in times)
    steps = np.diff(densest)
    # A key's time is a float32, which is coarser the later it is.
    slack = 2e-5 + 4e-7 * abs(densest[-1])
    if len(steps) > 1 and np.ptp(steps) < 2 * slack and 0 < steps.mean() < 1 / _LOWEST_RATE:
        rate = 1 / steps.mean()
        return 1 / round(rate) if abs(rate - round(rate)) < 1e-4 * rate else 1 / rate
    offsets = np.concatenate(times) - start
    for usual in _USUAL_RATES:
        if np.abs(offsets - np.rint(offsets * usual) / usual).max() < 10 * slack:
            return 1 / usual
    return 1 / _RATE_OTHERWISE

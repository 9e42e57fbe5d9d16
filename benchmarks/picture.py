"""Draws the README's picture from the shipped policies, and the row of directed takes under it."""

import argparse
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import handspring
from benchmarks.jobs import EVALUATION_SEED, ROOT
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.replay.display.video import render
from handspring.replay.frames import Frame, Source
from handspring.replay.players import PolicyPlayer, record
from handspring.replay.steering import DEFAULT_POLICY
from handspring.replay.steering.player import SteeredPlayer
from handspring.replay.steering.script import Script
from handspring.takes.take import Take

_GRID = (("steer", "terrain", "run"), ("backflip", "cartwheel", "spinkick"))
_DIRECTED: dict[str, dict[str, Any]] = {
    "--hit": {"clip": "builtin:walk", "seconds": 3.2, "hit": (0.6, "chest", 50, 0, 15)},
    "--limp": {"clip": "builtin:jog", "seconds": 3.2, "limp": 0.7},
    "--gravity 1.62": {"clip": "builtin:run", "seconds": 1.35, "gravity": 1.62},
}
_DIRECTED_FRAMES = 48
_TILE, _SECONDS, _STRIDE, _COLOURS = (256, 192), 4, 2, 128


def player_of(name: str) -> PolicyPlayer:
    if name != "steer":
        return PolicyPlayer(open_trained(name, parse_options([])), EVALUATION_SEED)
    turn = Script(np.array([0, 1.8]), np.array([1.2, 2.2]), np.radians([0, 70]), np.zeros((2, 2)))
    return SteeredPlayer(open_trained(DEFAULT_POLICY, parse_options([])), EVALUATION_SEED, turn)


def skill(name: str) -> list[np.ndarray]:
    player = player_of(name)
    return tiles(name, player, record(player, _SECONDS)[::_STRIDE])


def directed(name: str) -> list[np.ndarray]:
    take = handspring.simulate(**_DIRECTED[name])
    assert isinstance(take, Take)
    shown = np.round(np.arange(_DIRECTED_FRAMES) * _STRIDE / 30 / take.dt).astype(int)
    return tiles(name, take, [take.frames[index] for index in shown])


def tiles(name: str, source: Source, frames: list[Frame]) -> list[np.ndarray]:
    pictures = []
    for image in render(source, frames, captioned=False):
        tile = Image.fromarray(image).resize(_TILE, Image.Resampling.BOX)
        ImageDraw.Draw(tile).text((8, 6), name, fill="black", font_size=14)
        pictures.append(np.array(tile))
    return pictures


def main() -> None:
    pictures = {"skills": (skill, _GRID), "directing": (directed, (tuple(_DIRECTED),))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=pictures, default=list(pictures))
    for picture in parser.parse_args().only:
        draw, grid = pictures[picture]
        save(picture, [np.concatenate([draw(name) for name in row], axis=2) for row in grid])


def save(name: str, rows: list[np.ndarray]) -> None:
    frames = [Image.fromarray(frame) for frame in np.concatenate(rows, axis=1)]
    sample = Image.fromarray(np.concatenate([np.array(frame) for frame in frames[::10]]))
    palette = sample.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    # GIF counts in hundredths of a second, and this is the nearest to two control steps.
    first.save(ROOT / f"docs/{name}.gif", save_all=True, append_images=rest, duration=70, loop=0)


if __name__ == "__main__":
    main()

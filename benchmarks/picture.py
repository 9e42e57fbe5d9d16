"""Draws the README's picture from the shipped policies."""

import argparse

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.jobs import EVALUATION_SEED, ROOT
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.replay.display.video import render
from handspring.replay.players import PolicyPlayer, record
from handspring.replay.steering import DEFAULT_POLICY
from handspring.replay.steering.player import SteeredPlayer
from handspring.replay.steering.script import Script

_GRID = (("steer", "terrain", "run"), ("backflip", "cartwheel", "spinkick"))
_TILE, _SECONDS, _STRIDE, _COLOURS = (256, 192), 4, 2, 128


def player_of(name: str) -> PolicyPlayer:
    if name != "steer":
        return PolicyPlayer(open_trained(name, parse_options([])), EVALUATION_SEED)
    turn = Script(np.array([0, 1.8]), np.array([1.2, 2.2]), np.radians([0, 70]), np.zeros((2, 2)))
    return SteeredPlayer(open_trained(DEFAULT_POLICY, parse_options([])), EVALUATION_SEED, turn)


def tiles(name: str) -> list[np.ndarray]:
    player, pictures = player_of(name), []
    for image in render(player, record(player, _SECONDS)[::_STRIDE], captioned=False):
        tile = Image.fromarray(image).resize(_TILE, Image.Resampling.BOX)
        ImageDraw.Draw(tile).text((8, 6), name, fill="black", font_size=14)
        pictures.append(np.array(tile))
    return pictures


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = [np.concatenate([tiles(name) for name in row], axis=2) for row in _GRID]
    frames = [Image.fromarray(frame) for frame in np.concatenate(rows, axis=1)]
    sample = Image.fromarray(np.concatenate([np.array(frame) for frame in frames[::10]]))
    palette = sample.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    # GIF counts in hundredths of a second, and this is the nearest to two control steps.
    first.save(ROOT / "docs/skills.gif", save_all=True, append_images=rest, duration=70, loop=0)


if __name__ == "__main__":
    main()

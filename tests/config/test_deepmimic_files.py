"""DeepMimic's own files, unchanged."""

import logging
import re

import numpy as np
import pytest

from handspring.base.errors import InputError
from handspring.base.files import read_json
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats.deepmimic import clip_document
from handspring.motion.loading import load_character, load_clips
from handspring.run.experiment import new_experiment
from tests.support import refusal, train_tiny


@pytest.fixture
def checkout(outside_data):
    return outside_data / "deepmimic"


@pytest.mark.slow
def test_every_training_file_resolves_or_lists_what_is_missing(checkout):
    """`benchmarks/deepmimic_files.py` also trains and replays each."""
    files, incomplete = sorted(checkout.glob("args/train_*.txt")), []
    for path in files:
        try:
            new_experiment(parse_options(["--arg_file", str(path)]))
        except InputError as error:
            listed = re.findall(r"data/motions/\S+\.txt", str(error))
            assert listed and not any((checkout / name).exists() for name in listed), error
            incomplete.append(path)
    assert len(files) > 30 and len(incomplete) < 6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dog3d_trot", "amp_heading_getup_humanoid3d_locomotion_getup"])
def test_a_training_file_trains_and_its_run_file_replays(checkout, name, tmp_path, caplog, capsys):
    caplog.set_level(logging.INFO, "handspring")
    run = train_tiny(str(checkout / f"args/train_{name}_args.txt"), tmp_path / "run")
    assert caplog.text.count("--num_sim_substeps") == caplog.text.count("in minutes") == 1
    words = ["train", "--arg_file", str(checkout / f"args/run_{name}_args.txt")]
    main(
        [
            *words,
            "--model_files",
            str(run),
            "--export",
            str(tmp_path / "out.txt"),
            "--seconds",
            "0.2",
        ]
    )
    assert len(read_json(tmp_path / "out.txt")["Frames"]) > 1
    assert "TensorFlow 1 checkpoint" in refusal(capsys, *words)


@pytest.mark.parametrize("name", ["dog3d", "humanoid3d"])
def test_a_playing_file_plays(checkout, name, tmp_path):
    words = [
        "--arg_file",
        checkout / f"args/play_motion_{name}_args.txt",
        "--export",
        tmp_path / "out.txt",
    ]
    main(["train", *map(str, words), "--seconds", "1"])
    assert len(read_json(tmp_path / "out.txt")["Frames"]) == 31


def test_their_clips_survive_load_and_export_and_fit_the_built_in_humanoid(checkout, humanoid):
    theirs = load_character("data/characters/humanoid3d.txt", [checkout])
    path = checkout / "data/motions/humanoid3d_walk.txt"
    (clip,) = load_clips(str(path), theirs, [checkout])
    np.testing.assert_allclose(
        clip_document(clip, theirs)["Frames"], read_json(path)["Frames"], atol=1e-4
    )
    joints = [
        forward_kinematics(character, clip.qpos).joint_pos for character in (theirs, humanoid)
    ]
    np.testing.assert_allclose(*joints, atol=1e-3)

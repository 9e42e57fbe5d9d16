import json

import numpy as np
import pytest

import handspring
from handspring.cli import main
from handspring.motion.loading import load_character, load_clips
from tests.deploy.conftest import reported
from tests.support import refusal

STAND = np.r_[0, 0, 0.269, 0, 0, 0, 1, np.tile([0, 0.9, -1.8], 4)]


@pytest.fixture
def dog(robots):
    return "--character_files", robots / "quadruped.xml"


def written(path, rows):
    np.savetxt(path, rows, delimiter=",")
    return path, "--motion_fps", 50


@pytest.mark.slow
def test_check_names_a_slowdown_with_which_the_imported_clip_passes(dog, tmp_path, capsys):
    rows = np.tile(STAND, (51, 1))
    rows[:, 7] = 0.1 * np.sin(0.4 * np.arange(51))
    joints = {"*": {"Stiffness": 20, "Damping": 1}, "FL_hip_joint": {"SpeedLimit": 1}}
    (tmp_path / "slow.json").write_text(json.dumps({"Joints": joints}))
    clip, motors = written(tmp_path / "wag.csv", rows), ("--robot_file", tmp_path / "slow.json")

    found = reported(capsys, "motion", "check", *clip, *dog)["clips"][0]["robot"]
    assert found == {
        "robot_file": "args/robots/go2.json",
        "can_do": True,
        "slowdown": 1,
        "obstacles": [],
    }
    report = reported(capsys, "motion", "check", *clip, *dog, *motors)
    verdict = report["clips"][0]["robot"]
    assert "cannot" in report["failure"] and verdict["obstacles"][0]["parts"] == ["FL_hip_joint"]
    words = "motion", "import", *clip, *dog, "--slow", verdict["slowdown"], "-o", tmp_path / "s.npz"
    main([*map(str, words)])
    (slower,) = reported(capsys, "motion", "check", tmp_path / "s.npz", *dog, *motors)["clips"]
    assert slower["robot"]["can_do"] and slower["seconds"] == pytest.approx(verdict["slowdown"])
    assert "without --physical" in refusal(capsys, *words, *motors)


@pytest.mark.slow
def test_a_physical_import_comes_down_to_the_floor_or_says_that_it_was_helped(
    dog, tmp_path, capsys
):
    rows = np.tile(STAND, (21, 1))
    rows[:, 2] += 0.015
    path, *fps = written(tmp_path / "hover.csv", rows)
    clip = handspring.import_clip(path, motion_fps=50, character_files=dog[1], physical=True)
    assert clip.qpos[-1, 2] == pytest.approx(STAND[2], abs=0.007) and len(clip.times) == 25

    rows[:, 2] += 1
    written(path, rows)
    with pytest.raises(SystemExit) as stopped:
        words = "motion", "import", path, *fps, *dog, "--physical", "-o", tmp_path / "held.npz"
        raise SystemExit(main([*map(str, words)]))
    assert stopped.value.code == 3 and "with help" in capsys.readouterr().err
    assert load_clips("held.npz", load_character(str(dog[1]), [tmp_path]), [tmp_path])

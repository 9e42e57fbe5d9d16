"""What `motion import` and `motion check` report, and the import flags of every command."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.cli import main
from tests.support import refusal


@pytest.fixture(autouse=True)
def capture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handspring.view_clip("builtin:walk", seconds=1).write("walk.bvh")


def test_a_folder_with_a_damaged_clip_fails_its_check(capsys):
    Path("clips").mkdir()
    shutil.copy("walk.bvh", "clips")
    main(["motion", "check", "clips"])
    Path("clips/cut.bvh").write_text(Path("walk.bvh").read_text()[:300])
    capsys.readouterr()
    with pytest.raises(SystemExit, match="3"):
        main(["motion", "check", "clips", "--json"])
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert [clip["name"] for clip in report["clips"]] == ["walk.bvh"]
    assert "cut.bvh" in report["skipped"][0] and report["failure"].startswith("1 of 2 files")
    assert f"failed: {report['failure']}" in printed.err


def test_a_named_clip_and_a_clip_object_can_be_imported():
    jog = handspring.import_clip("builtin:jog")
    part = handspring.import_clip(jog, end=0.5)
    assert jog.loop and part.duration == pytest.approx(0.5)
    assert_allclose(part.qpos[:, 2], np.interp(part.times, jog.times, jog.qpos[:, 2]), atol=1e-3)


@pytest.mark.parametrize(
    "command",
    [
        "motion view walk.bvh --export a.npz",
        "replay tracker --motion_file walk.bvh --export a.npz",
        "simulate walk.bvh --no_search -o a.npz",
    ],
)
def test_an_import_flag_reaches_the_clip_in_every_command(command, capsys):
    def distance(*flags):
        main([*command.split(), "--seconds", "0.5", *flags])
        return np.ptp(np.load("a.npz")["qpos"][:, :2], axis=0).max()

    assert distance("--source_fps", "15") == pytest.approx(distance() / 2, rel=0.3)
    Path("map.json").write_text('{"left_knee": "absent_bone"}')
    assert "absent_bone" in refusal(capsys, *command.split(), "--bone_map", "map.json")


@pytest.mark.parametrize(
    "command", ["motion check builtin:walk", "motion check clip.txt", "eval walk"]
)
def test_an_import_flag_is_refused_where_no_capture_is_read(command, capsys):
    handspring.import_clip("walk.bvh", output="clip.txt")
    assert "--up_axis has no effect" in refusal(capsys, *command.split(), "--up_axis", "z")


@pytest.mark.parametrize(
    "command",
    [
        "motion import long.bvh --fit -o x.npz",
        "motion import long.bvh --fit -o x.txt",
        "simulate long.bvh --fit --no_search --seconds 0.2 -o x.npz",
    ],
)
def test_a_fitted_clip_is_one_file_that_reads_back_alike(command, humanoid):
    def longer(offset):
        return f"{offset[1]}{' '.join(str(1.3 * float(x)) for x in offset[2].split())}"

    text = Path("walk.bvh").read_text()
    Path("long.bvh").write_text(re.sub(r"(_(?:elbow|wrist)\s*{\s*OFFSET )(.*)", longer, text))
    Path("x.character.json").write_text("mine")
    before = set(Path().iterdir())
    main(command.split())
    (written,) = set(Path().iterdir()) - before
    assert Path("x.character.json").read_text() == "mine"
    fitted = handspring.view_clip("long.bvh", fit=True, seconds=0.1).source.character
    assert handspring.view_clip(written, seconds=0.1).source.character == fitted != humanoid


@pytest.mark.slow
def test_a_steered_fall_is_in_the_message_and_the_export(capsys):
    Path("path.csv").write_text("0,1.2,0,0,0\n2,1.2,0,3.5,90\n")
    words = "steer args/datasets/steering_getup.json --path path.csv --export a.npz --json"
    main(words.split())
    printed = capsys.readouterr()
    assert json.loads(printed.out)["falls"] == 1 and np.load("a.npz")["failed"]
    assert "warning: 1 fall" in printed.err and "no fall" not in printed.err

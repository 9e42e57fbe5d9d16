"""The built add-on, installed in real Blender."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.motion.formats.gltf.document import Document
from handspring.motion.formats.gltf.surfaces import surfaces
from tests.bvh_rigs import Style, make_bvh, sample

HERE = Path(__file__).parent
COMMANDS = {"real": "-m handspring", "tumbling": shlex.quote(str(HERE / "tumbler.py"))}
MILLIMETRE = 0.001


def program(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


@pytest.fixture
def in_blender(bpy_python, humanoid, walk, tmp_path):
    main(["blender", "-o", "addon.zip"])
    Path("walk.bvh").write_text(make_bvh(sample(walk, humanoid, 0.4), humanoid, Style("unreal")))

    def run(command, *words):
        """The add-on's files are copied to `kept` before it removes them."""
        keep = f'cp -r . "{tmp_path}/kept"; echo "$@" > "{tmp_path}/arguments"'
        program(
            "handspring",
            f'"{sys.executable}" {COMMANDS[command]} "$@"; ended=$?; {keep}; exit $ended',
        )
        own = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)}
        script = [bpy_python, HERE / "in_blender.py", *words]
        done = subprocess.run(script, env=own, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]

    return run


def errors(seen, poses, motion):
    """The greatest distance between a joint in Blender and in a file, and between two axes."""
    names = list(seen["names"])
    bones = [bone for bone, name in enumerate(motion.names) if name in names]
    theirs = seen[poses][:, [names.index(motion.names[bone]) for bone in bones], :3]
    heads, along = (rotations.to_y_up(theirs[..., column]) for column in (3, 1))
    axes = rotations.to_matrix(motion.poses.quat[:, bones])[..., 1]
    assert len(bones) > 15
    gaps = heads - motion.poses.pos[:, bones], rotations.normalize(along) - axes
    return [rotations.length(gap).max() for gap in gaps]


def test_one_command_builds_an_extension(capsys):
    main(["blender"])
    with zipfile.ZipFile("handspring-blender.zip") as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
        assert (manifest["id"], manifest["type"]) == ("handspring", "add-on")
        assert Path(archive.read("program.txt").decode()).name == "handspring"
        assert {"__init__.py", "job.py"} < {*archive.namelist()}
    assert "Drag handspring-blender.zip into Blender" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "command"),
    [(scene, "real") for scene in ("plain", "moved", "constrained", "rigify")]
    + [(scene, "tumbling") for scene in ("moved", "constrained")],
)
def test_the_action_is_the_commands_take(scene, command, in_blender, record_property):
    in_blender(command, "simulate", scene)
    seen, (clip, take) = (
        np.load("seen.npz"),
        (read_motion(Path(f"kept/{n}.glb")) for n in ("clip", "take")),
    )
    found = errors(seen, "before", clip) + errors(seen, "after", take)
    record_property("errors", found)
    assert max(found) < MILLIMETRE
    assert rotations.length(take.poses.pos - clip.poses.pos).max() > 10 * MILLIMETRE
    assert clip.names[0] in seen["names"], "the bones are not in one tree"
    assert surfaces(clip.model.skeleton, 10_000)

    assert "--props set.glb --direction direction.json" in Path("arguments").read_text()
    (hit,) = json.loads(Path("kept/direction.json").read_text())["Hits"]
    assert hit["Body"] in clip.names and hit["Impulse"] == [25, 0, 0]
    assert hit["Time"] == pytest.approx(3 * clip.frame_time)
    corners = Document.parse(Path("kept/set.glb").read_bytes(), "set").values(0)
    assert_allclose(corners, rotations.to_y_up(seen["box"]), atol=1e-5)

    report = json.loads(Path("kept/out").read_text())
    if command == "real":
        assert [prop["name"] for prop in report["props"]] == ["Box"]
        assert report["start"] == pytest.approx((scene == "moved") * clip.frame_time, abs=1e-4)
        # Five frames after the hit, the body has gone along the world's X, however it was turned.
        pushed = (seen["after"] - seen["before"])[8, :, :3, 3].sum(axis=0)
        assert rotations.normalize(pushed)[0] > 0.9
    assists = report["assists"]
    spans = [
        [seen["first"] + round(a[key] / clip.frame_time) for key in ("start", "end")]
        for a in assists
    ]
    assert seen["marks"].tolist() == [start for start, _ in spans]
    assert seen["red"].tolist() == [
        frame for start, end in spans for frame in range(start, end + 1)
    ]


@pytest.mark.slow
def test_cancelling_or_failing_leaves_the_file_unchanged(in_blender, tmp_path):
    update = json.dumps({"stage": "Dawdling", "done": 1, "total": 4})
    trap = f'trap "echo stopped >> {tmp_path}/workers; exit" TERM'
    program("dawdler", f"({trap}; echo '{update}' >&2; sleep 900 & wait) & wait")
    program("refuser", "echo 'error: clip.glb: is odd. Mend it.' >&2; exit 2")
    in_blender("tumbling", "cancel")
    assert Path("workers").read_text().split() == ["stopped"] * 2

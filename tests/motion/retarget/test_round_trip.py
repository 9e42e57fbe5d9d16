"""A motion goes back onto the rig that it came from, or onto another."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.base.errors import InputError
from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.characters.deepmimic import BUILTIN_CHARACTERS, parse_character
from handspring.motion.formats import read_motion
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.loading import character_of_clip, load_clips
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rigs.rig import analyse_rig
from tests.bvh_rigs import ORDERS, Style, joint_tracks, make_bvh, sample
from tests.support import refusal

STYLES = [
    Style(extras=True, t_pose_first=True, fps=120),
    Style("unreal", ORDERS, "a_pose", up="z", facing=2, fps=24),
    Style("biped", rest="along_x", unit=0.0254, six_channels=True, dummy_root=True),
    Style("numbers", unit=1, right_first=True, facing=-1, fps=50),
    Style("rigify", unit=0.001, up="x", extras=True, dummy_root=True),
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(style, humanoid, clip="walk_left", name="rig.bvh"):
    (clip,) = load_clips(f"builtin:{clip}", humanoid, [])
    Path(name).write_text(make_bvh(sample(clip, humanoid, 1.52, style.fps), humanoid, style))
    return Path(name)


def viewed(clip, rig, output, *flags):
    main(["motion", "view", str(clip), "--rig", str(rig), "--export", output, *flags])
    return read_motion(Path(output))


def rig_of(motion):
    return analyse_rig(motion, 0.8315, ImportOptions())


def distances(source, poses):
    """The mean distance in metres of each of the humanoid's joints from the source's."""
    rig = rig_of(source)
    apart = (poses.pos - source.poses.pos)[:, list(rig.bones.values())]
    return rig.metres * rotations.length(apart).mean(axis=0)


def header(path):
    """Its words, with numbers by their value."""
    words = Path(path).read_text().partition("Frame Time:")
    words = [*words[0].split(), words[2].split()[0]]
    return [float(word) if re.fullmatch(r"-?[\d.]+(e-\d+)?", word) else word for word in words]


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES, ids=lambda style: style.naming)
def test_a_clip_comes_back_on_its_own_rig(style, humanoid):
    source = read_motion(path := save(style, humanoid))
    result = viewed(path, path, "out.bvh")
    assert (result.names, result.parents) == (source.names, source.parents)
    assert_allclose(result.rest.pos, source.rest.pos, rtol=0, atol=1e-9)
    assert result.frame_time == source.frame_time
    assert distances(source, result.poses).max() < 0.015
    assert style.extras or header("out.bvh") == header(path)  # bones with no channels gain some

    result, rig = viewed(path, path, "out.glb"), rig_of(source)
    z_up = rotations.from_y_up(result.poses.pos[-len(rig.poses.pos) :])
    assert result.names == source.names
    assert np.abs(z_up[..., 2] - rig.poses.pos[..., 2]).mean() < 0.015


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["bandai_walk", "cmu_dance", "cmu_walk", "mixamo", "sfu_walk", "z_up_mixed_orders"]
)
def test_an_outside_file_comes_back_on_its_own_rig(name, outside_data):
    path = outside_data / "bvh" / f"{name}.bvh"
    assert (
        distances(read_motion(path), viewed(path, path, "out.bvh", "--seconds", "60").poses).mean()
        < 0.03
    )
    assert header("out.bvh") == header(path)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".bvh", ".glb"])
def test_a_take_has_the_simulated_limbs_and_the_files_own_hands(suffix, humanoid):
    source = read_motion(save(Style(), humanoid))
    hand = source.names.index("rig:LeftHand")
    waving = rotations.about(2, np.linspace(0, 1, len(source.poses.pos)))
    source.poses.quat[:, hand] = rotations.multiply(source.poses.quat[:, hand], waving)
    write_bvh(source, Path("wave.bvh"))
    source = viewed("wave.bvh", "wave.bvh", f"in{suffix}")
    take = handspring.simulate(f"in{suffix}", search=False)
    take.write(f"out{suffix}")
    result = read_motion(Path(f"out{suffix}"))
    (_, before), (_, after) = ([*m.poses.in_parents(m.parents)][hand] for m in (source, result))
    assert np.ptp(before, axis=0).max() > 0.4
    assert np.abs(rotations.difference(before, after)).max() < 1e-5

    rig, tracks = rig_of(result), joint_tracks(take.qpos, humanoid)
    for first, second in (("left_ankle", "right_ankle"), ("left_wrist", "right_knee")):
        found = rig.poses.pos[:, rig.bones[first]] - rig.poses.pos[:, rig.bones[second]]
        expected = rotations.length(tracks[first] - tracks[second])
        assert np.abs(rotations.length(found) - expected).mean() < 0.02
    assert distances(source, result.poses).mean() > 0.01


@pytest.mark.parametrize("style", STYLES[:4], ids=lambda style: style.naming)
def test_another_motion_goes_on_a_rig(style, humanoid):
    source = read_motion(path := save(style, humanoid))
    result = viewed("builtin:run", path, "out.bvh", "--seconds", "1")
    assert (result.names, result.frame_time) == (source.names, source.frame_time)
    rig, (run,) = rig_of(result), load_clips("builtin:run", humanoid, [])
    for name, track in joint_tracks(sample(run, humanoid, 1, style.fps), humanoid).items():
        if name in rig.bones:
            found = rig.poses.pos[:, rig.bones[name]]
            assert np.abs(found[:, 2] - track[:, 2]).mean() < 0.02, name
            travels = [rotations.length(own[-1] - own[0]) for own in (found, track)]
            assert travels[0] == pytest.approx(travels[1], abs=0.03)


def test_a_take_in_python_is_not_written_over_its_clip(humanoid):
    text = (path := save(Style(), humanoid)).read_text()
    take = handspring.simulate(path, search=False, seconds=0.1)
    with pytest.raises(InputError, match="is an input"):
        take.write(path)
    assert path.read_text() == text
    for _ in range(2):  # an older output is replaced
        take.write("out.bvh")


def test_a_part_of_the_clip_is_found_and_put_back_in_its_place(humanoid):
    source = read_motion(path := save(Style(facing=1), humanoid, "jab"))
    main(
        ["motion", "import", str(path), "-o", "part.txt", "--start=0.7", "--end=1.2", "--facing=9"]
    )
    part = replace(source, poses=source.poses.at(slice(21, 37)))
    assert distances(part, viewed("part.txt", path, "out.bvh").poses).max() < 0.02


def test_a_clip_that_runs_on_the_spot_comes_back_on_the_spot(walk, humanoid):
    qpos = sample(walk, humanoid, 3)
    qpos[:, 0] = 0
    Path("spot.bvh").write_text(make_bvh(qpos, humanoid, Style()))
    result = viewed("spot.bvh", "spot.bvh", "out.bvh")
    assert distances(read_motion(Path("spot.bvh")), result.poses).max() < 0.02


@pytest.mark.slow
def test_a_fitted_humanoid_puts_its_hands_where_the_performer_has_them(walk, humanoid):
    document = json.loads(BUILTIN_CHARACTERS["builtin:humanoid"].read_text())
    for joint in document["Skeleton"]["Joints"]:
        if joint["Name"].endswith(("elbow", "wrist", "shoulder")):
            joint["AttachY"] *= 0.8 if joint["Name"].endswith("shoulder") else 1.25
    performer, qpos = parse_character(document, "long arms"), sample(walk, humanoid)
    Path("long.bvh").write_text(make_bvh(qpos, performer, Style()))

    def hand_error(character, clip):
        (clip,) = load_clips(clip, character, [Path()])
        found, wanted = (
            joint_tracks(sample(clip, character), character),
            joint_tracks(qpos, performer),
        )
        return np.abs(found["left_wrist"] - wanted["left_wrist"])[:, 2].mean()

    main(["motion", "import", "long.bvh", "-o", "long.txt", "--fit"])
    fitted = character_of_clip("long.txt", [Path()])
    assert hand_error(fitted, "long.txt") < 0.015 < 0.1 < hand_error(humanoid, "long.bvh")
    assert handspring.simulate("long.bvh", fit=True, search=False, seconds=0.1).character == fitted


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate rig.bvh --rig rig.bvh -o out.txt", "--rig has no effect"),
        ("replay walk --rig rig.bvh --html out.html", "--rig has no effect"),
        ("replay walk --rig lost.fbx --export out.glb", "lost.fbx: no such file"),
        ("replay walk --rig rig.bvh --export rig.bvh", "rig.bvh"),
        ("simulate rig.bvh --take 2", "only one take"),
        ("simulate builtin:walk --fit", "--fit is for one motion capture file"),
        ("motion import rig.bvh -o out.txt --fit --character_files a.xml", "only builtin:humanoid"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(words, message, humanoid, capsys):
    text = save(Style(), humanoid).read_text()
    assert message in refusal(capsys, *words.split())
    assert [path.read_text() for path in Path().iterdir()] == [text]

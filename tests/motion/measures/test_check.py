import re
from dataclasses import replace

import numpy as np
import pytest

from handspring import InputError
from handspring.motion import rotations
from handspring.motion.clips.gait import GAITS
from handspring.motion.formats.deepmimic import clip_document, parse_clip
from handspring.motion.loading import clip_warnings, load_character, load_clips
from handspring.motion.measures.check import check_clip


@pytest.fixture(scope="module")
def jog(humanoid):
    return load_clips("builtin:jog", humanoid, [])[0]


def edited(clip, where, change, **fields):
    qpos = clip.qpos.copy()
    qpos[where] += change
    return replace(clip, qpos=qpos, **fields)


def only(kind, clip, character):
    (finding,) = [found for found in check_clip(clip, character) if found.kind == kind]
    return finding


@pytest.mark.parametrize("gait", GAITS)
def test_builtin_clips_have_nothing_serious(gait, humanoid):
    clip = load_clips(f"builtin:{gait}", humanoid, [])[0]
    assert not [found for found in check_clip(clip, humanoid) if found.serious]


def test_clean_and_still_clips_have_no_findings(jog, humanoid):
    assert check_clip(jog, humanoid) == []
    still = replace(jog, times=np.array([0.0, 1]), qpos=jog.qpos[[3, 3]])
    assert check_clip(still, humanoid) == []


def test_penetration_gives_depth_and_frame(jog, humanoid):
    finding = only("penetration", edited(jog, np.s_[5, 2], -0.1), humanoid)
    assert finding.serious
    assert "right_ankle is 0.100 m under the floor at frame 5" in finding.message


def test_hovering(jog, humanoid):
    assert "0.500 m above" in only("hovering", edited(jog, np.s_[:, 2], 0.5), humanoid).message


def test_sliding_gives_the_distance(jog, humanoid):
    dragged = replace(jog, qpos=jog.qpos[[8] * len(jog.times)], loop=False)
    dragged = edited(dragged, np.s_[:, 1], np.linspace(0, 0.6, len(jog.times)))
    finding = only("sliding", dragged, humanoid)
    assert finding.serious
    assert f"right_ankle slides 0.600 m along the floor in frames 0-{len(jog.times) - 1}" in (
        finding.message
    )


def test_jumps_of_the_root_and_of_a_joint(jog, humanoid):
    assert "frame 9 to 10" in only("jump", edited(jog, np.s_[10:, 1], 0.5), humanoid).message
    elbow = humanoid.model.joint("left_elbow").qposadr[0]
    message = only("jump", edited(jog, np.s_[20, elbow], 1.2), humanoid).message
    assert message.startswith("left_elbow jumps") and "frames 19-20" in message


def test_flipped_quaternions_are_no_jump(jog, humanoid):
    assert check_clip(edited(jog, np.s_[::2, 3:7], -2 * jog.qpos[::2, 3:7]), humanoid) == []


def test_seams_count_only_in_loops(jog, humanoid):
    ramp = np.linspace(0, 1, len(jog.times))
    sinking = edited(jog, np.s_[:, 2], -0.2 * ramp)
    assert "0.200 m lower" in only("seam", sinking, humanoid).message
    bending = edited(jog, np.s_[:, humanoid.model.joint("left_elbow").qposadr[0]], ramp)
    assert "left_elbow differs by 57 degrees" in only("seam", bending, humanoid).message
    assert check_clip(replace(bending, loop=False), humanoid) == []
    assert "CycleSyncRootPos" in only("seam", replace(jog, carry_position=False), humanoid).message


def test_a_knee_bent_the_wrong_way(jog, humanoid):
    knee = np.s_[:, humanoid.model.joint("left_knee").qposadr[0]]
    finding = only("limit", edited(jog, knee, -2 * jog.qpos[knee]), humanoid)
    assert finding.serious
    assert all(part in finding.message for part in ("left_knee", "frames 0-", "negate"))


@pytest.mark.parametrize(("z_up", "xyzw"), [(True, False), (False, True), (True, True)])
def test_conventions_are_named(z_up, xyzw, jog, humanoid):
    qpos, columns = jog.qpos.copy(), humanoid.quat_columns
    quats = qpos[:, columns] if z_up else rotations.to_y_up(qpos[:, columns])
    qpos[:, columns] = rotations.from_y_up(np.roll(quats, -xyzw, axis=-1))
    if z_up:
        qpos[:, :3] = rotations.from_y_up(qpos[:, :3])
    clip = parse_clip(clip_document(replace(jog, qpos=qpos), humanoid), humanoid, "clip")
    text = " ".join(found.message for found in check_clip(clip, humanoid) if found.serious)
    assert ("Z up" in text, "xyzw" in text) == (z_up, xyzw)
    with pytest.raises(InputError, match="implausible"):
        clip_warnings([clip], humanoid)


@pytest.mark.slow
def test_few_of_deepmimics_clips_are_serious(outside_data):
    data = outside_data / "deepmimic" / "data"
    serious = set()
    for name in ("humanoid3d", "dog3d"):
        character = load_character(f"characters/{name}.txt", [data])
        for path in (data / "motions").glob(f"{name}_*.txt"):
            findings = check_clip(load_clips(str(path), character, [data])[0], character)
            serious |= {(path.stem, found.kind) for found in findings if found.serious}
    assert serious == {
        ("humanoid3d_crawl", "penetration"),
        ("humanoid3d_roll", "penetration"),
        ("humanoid3d_spinkick", "seam"),
    }


@pytest.fixture(scope="module")
def biped(robots):
    return load_character("biped.xml", [robots])


@pytest.fixture(scope="module")
def steps(robots, biped):
    return load_clips("walk.csv", biped, [robots], fps=60)[0]


def test_a_robots_joint_that_is_too_fast(steps, biped):
    wrist = 7 + biped.joints.index("left_wrist_roll_joint")
    shaking = edited(steps, np.s_[::2, wrist], 0.186, times=steps.times * 0.06)
    speeds = [found for found in check_clip(shaking, biped) if "left_wrist_roll" in found.message]
    assert speeds[0].serious and "186 rad/s" in speeds[0].message
    slow = replace(biped, speed_limits={"left_knee_joint": 2.0})
    assert "its motor's limit 2 rad/s" in only("speed", steps, slow).message


@pytest.mark.parametrize("collides", [True, False])
def test_a_robots_limbs_inside_each_other(collides, steps, biped):
    if not collides:
        biped = replace(biped, mjcf=re.sub(r'conaffinity="\d+"', 'conaffinity="0"', biped.mjcf))
    qpos = np.tile(biped.model.qpos0, (2, 1))
    qpos[:, 7 + biped.joints.index("left_shoulder_roll_joint")] = -1.1
    findings = check_clip(replace(steps, times=steps.times[:2], qpos=qpos, loop=False), biped)
    assert findings[0].kind == "overlap"
    assert re.match(r"torso_link and \w+ are 0.057 m inside", findings[0].message)


def test_a_robots_joint_at_its_stop(steps, biped):
    qpos = steps.qpos.copy()
    qpos[: len(qpos) // 2, 7 + biped.joints.index("left_ankle_roll_joint")] = 0.3
    finding = only("stop", replace(steps, qpos=qpos), biped)
    assert "left_ankle_roll_joint is at its stop of 0.30" in finding.message

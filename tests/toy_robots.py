"""Made-up robots with the joint names that the shipped robot files expect, and a made-up dog."""

import itertools
import re

import numpy as np

_AXES = {"roll": "1 0 0", "pitch": "0 1 0", "yaw": "0 0 1"}
_numbers = itertools.count()


def _chain(links, inner=""):
    """Each link is a joint's name, axis and range, its place, and its shape."""
    for name, axis, limits, pos, geom in reversed(links):
        body = "torso_link" if name == "waist_pitch" else f"part{next(_numbers)}"
        shape = geom or 'size="0.02" mass="0.2" contype="0" conaffinity="0"'
        inner = (
            f'<body name="{body}" pos="{pos}"><joint name="{name}_joint" axis="{_AXES[axis]}" '
            f'range="{limits}"/><geom {shape}/>{inner}</body>'
        )
    return inner


def _rod(length, radius=0.025, mass=1):
    return f'type="capsule" fromto="0 0 -0.04 0 0 {0.07 - length}" size="{radius}" mass="{mass}"'


def _model(height, trunk, limbs, options=""):
    """Its motors are in the reverse of its joints' order."""
    joints = re.findall(r'<joint .*?name="(\w+)"', limbs)
    motors = "".join(f'<motor joint="{name}" ctrlrange="-60 60"/>' for name in reversed(joints))
    return f"""<mujoco><compiler angle="radian"/><option timestep="0.004" {options}/>
    <default><joint armature="0.02" damping="0.05" frictionloss="0.1"/></default>
    <worldbody><geom type="plane" size="0 0 1" friction="0.7"/>
    <body name="base" pos="0 0 {height}"><freejoint/><geom {trunk}/>{limbs}</body></worldbody>
    <actuator>{motors}</actuator></mujoco>"""


def biped(size=1.0, ankle_roll=True, arms_out=False, crouched=False):
    global _numbers
    _numbers, here, wide, leg, arm = itertools.count(), "0 0 0", "-2.6 2.6", 0.32 * size, 0.2 * size
    foot = 'type="box" pos="0.03 0 -0.03" size="0.09 0.035 0.01" mass="0.4"'
    legs, arms = "", ""
    for side, sign in (("left", 1), ("right", -1)):
        links = [
            (f"{side}_hip_pitch", "pitch", wide, f"0 {0.1 * sign} -0.08", None),
            (f"{side}_hip_roll", "roll", "-1 1", here, None),
            (f"{side}_hip_yaw", "yaw", wide, here, _rod(leg, mass=2)),
            (f"{side}_knee", "pitch", "-0.05 2.6", f"0 0 {-leg}", _rod(leg)),
            (
                f"{side}_ankle_pitch",
                "pitch",
                "-0.8 0.6",
                f"0 0 {-leg}",
                None if ankle_roll else foot,
            ),
            (f"{side}_ankle_roll", "roll", "-0.3 0.3", here, foot),
        ]
        chain = _chain(links[: 5 + ankle_roll])
        for joint, turn in (("hip_pitch", -0.5), ("knee", 1), ("ankle_pitch", -0.5)) * crouched:
            chain = chain.replace(
                f'><joint name="{side}_{joint}_joint"',
                f' euler="0 {turn} 0"><joint ref="{turn}" name="{side}_{joint}_joint"',
            )
        legs += chain
        links = [
            (f"{side}_shoulder_pitch", "pitch", wide, f"0 {0.17 * sign} 0.25", None),
            (f"{side}_shoulder_roll", "roll", wide, here, None),
            (f"{side}_shoulder_yaw", "yaw", wide, here, _rod(arm, 0.02, 0.5)),
            (f"{side}_elbow", "pitch", "-2.4 1", f"0 0 {-arm}", _rod(arm, 0.02, 0.4)),
            (f"{side}_wrist_roll", "yaw", "-1 1", f"0 0 {-arm}", None),
            (f"{side}_wrist_pitch", "pitch", "-1 1", here, None),
            (f"{side}_wrist_yaw", "roll", "-1 1", here, None),
        ]
        out = f'0.25" euler="{1.57 * sign} 0 0"><joint' if arms_out else '0.25"><joint'
        arms += _chain(links).replace('0.25"><joint', out)
    waist = [
        ("waist_yaw", "yaw", wide, "0 0 0.05", None),
        ("waist_roll", "roll", "-0.5 0.5", here, None),
        ("waist_pitch", "pitch", "-0.5 0.5", here, 'pos="0 0 0.17" size="0.09" mass="6"'),
    ]
    limbs = legs + _chain(waist, arms)
    return _model(0.12 + 2 * leg, 'size="0.05" mass="4"', limbs)


def quadruped():
    global _numbers
    _numbers, limbs = itertools.count(), ""
    ball = 'pos="0 0 -0.2" size="0.02" mass="0.3" priority="1" friction="0.5" margin="0.001"'
    for (end, x), (side, y) in itertools.product(
        zip("FR", (1, -1), strict=True), zip("LR", (1, -1), strict=True)
    ):
        limbs += _chain([
            (f"{end}{side}_hip", "roll", "-1 1", f"{0.2 * x} {0.05 * y} 0", None),
            (f"{end}{side}_thigh", "pitch", "-1.5 3", f"0 {0.08 * y} 0", _rod(0.2, 0.015)),
            (f"{end}{side}_calf", "pitch", "-2.7 -0.6", "0 0 -0.2", ball),
        ])  # fmt: skip
    trunk = 'type="box" size="0.2 0.05 0.05" mass="6"'
    return _model(0.42, trunk, limbs, 'cone="elliptic" impratio="10"')


DOG_SPEED, DOG_PERIOD = 0.8, 0.5


def dog_keypoints(seconds=DOG_PERIOD):
    """[frames, 81] a trot along -X at 60 frames a second, with Y up. Point 10 is a left paw."""
    times = np.arange(round(60 * seconds) + 1) / 60
    points = np.zeros((len(times), 27, 3)) + np.array([0, 0.4, 0])
    points[:, 2:6, 0], points[:, 24:, 0] = -0.4, 0.1
    for first, last, x, z, lag in (
        (6, 10, -0.4, 1, 0),
        (11, 15, -0.4, -1, 0.5),
        (16, 19, 0, 1, 0.5),
        (20, 23, 0, -1, 0),
    ):
        phase = (times / DOG_PERIOD + lag) % 1
        swing, stride = np.clip(2 * phase - 1, 0, 1), DOG_SPEED * DOG_PERIOD
        behind = stride * (phase - 0.25 - swing**2 * (3 - 2 * swing))
        paw = np.c_[x + behind, 0.08 * np.sin(np.pi * swing), np.full(len(times), 0.06 * z)]
        hip = np.broadcast_to([x, 0.4, 0.06 * z], paw.shape)
        points[:, first : last + 1] = np.linspace(hip, paw, last - first + 1, axis=1)
    points[..., 0] -= DOG_SPEED * times[:, None]
    return points.reshape(len(times), -1)


def as_csv_rows(qpos):
    return qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, qpos.shape[1])]]

"""BVH rigs made from the built-in clips, and measurements that share no code with the importer."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip

ORDERS = ["".join(order) for order in itertools.permutations("XYZ")]
SEGMENTS = [
    (f"{side}_{upper}", f"{side}_{lower}")
    for side in ("left", "right")
    for limb in (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
    for upper, lower in itertools.pairwise(limb)
]
_PARTS = ["hip", "knee", "ankle", "collar", "shoulder", "elbow", "wrist"]
NAMINGS = {
    "mixamo": ("rig:{Side}{}", "UpLeg Leg Foot Shoulder Arm ForeArm Hand"),
    "unreal": ("{}_{s}", "thigh calf foot clavicle upperarm lowerarm hand"),
    "biped": ("Bip01 {S} {}", "Thigh Calf Foot Clavicle UpperArm Forearm Hand"),
    "rigify": ("DEF-{}.{S}", "thigh shin foot shoulder upper_arm forearm hand"),
    "poser": ("{s}{}", "Thigh Shin Foot Collar Shldr ForeArm Hand"),
    "smpl": ("{S}_{}", "Hip Knee Ankle Collar Shoulder Elbow Wrist"),
    "acclaim": ("{s}{}", "femur tibia foot clavicle humerus radius wrist"),
}


@dataclass(frozen=True)
class Style:
    naming: str = "mixamo"  # or "numbers"
    orders: tuple = ("ZXY",)
    rest: str = "t_pose"  # or "a_pose", "along_x"
    unit: float = 0.01
    up: str = "y"
    facing: float = 0.0
    fps: float = 30
    extras: bool = False  # twist bones, fingers and a longer spine
    dummy_root: bool = False
    six_channels: bool = False
    t_pose_first: bool = False
    right_first: bool = False
    rest_toes_up: float = 0.0  # degrees by which the rest pose's feet are raised from flat


def sample(clip, humanoid, seconds=1.5, fps=30):
    return clip.poses(humanoid, np.arange(round(seconds * fps) + 1) / fps)


def _skeleton(style):
    """Rows of (name, parent, the humanoid's body that carries it, place in that body)."""
    rows = [("hips", None, "root", (0, 0, 0))]

    def chain(parent, *links):
        for name, body, place in links:
            if style.extras or not name.startswith("+"):
                rows.append((name, parent, body, place))
                parent = name

    chain(
        "hips",
        ("+spine0", "root", (0, 0, 0.1)),
        ("spine1", "chest", (0, 0, 0)),
        ("+spine2", "chest", (0, 0, 0.1)),
        ("spine3", "chest", (0, 0, 0.2)),
        ("neck", "neck", (0, 0, 0)),
        ("head", "neck", (0, 0, 0.1)),
        ("end", "neck", (0, 0, 0.28)),
    )
    for side, sign in [("left", 1), ("right", -1)][:: -1 if style.right_first else 1]:
        hip, knee, ankle, collar, shoulder, elbow, wrist = (f"{side}_{part}" for part in _PARTS)
        chain(
            "hips",
            (f"+{side}_link", "root", (0, 0, 0)),
            (hip, hip, (0, 0, 0)),
            (f"+{hip}_twist", hip, (0, 0, -0.2)),
            (knee, knee, (0, 0, 0)),
            (ankle, ankle, (0, 0, 0)),
            (f"{side}_toe", ankle, (0.11, 0, -0.04)),
            ("end", ankle, (0.16, 0, -0.04)),
        )
        chain(
            "spine3",
            (collar, "chest", (0, sign * 0.04, 0.23)),
            (shoulder, shoulder, (0, 0, 0)),
            (f"+{shoulder}_twist", shoulder, (0, 0, -0.14)),
            (elbow, elbow, (0, 0, 0)),
            (f"+{elbow}_twist", elbow, (0, 0, -0.13)),
            (wrist, wrist, (0, 0, 0)),
            ("end", wrist, (0, 0, -0.08)),
        )
        for finger in range(3 * style.extras):
            links = [(f"{side}_f{finger}{n}", wrist, (0.02 * finger, 0, -0.04 * n)) for n in (2, 3)]
            chain(wrist, *links, ("end", wrist, (0.02 * finger, 0, -0.15)))
    return rows


def bone_name(style, name):
    if style.naming == "numbers":
        return f"b{[row[0] for row in _skeleton(style)].index(name):03}"
    side, _, part = name.partition("_")
    if part not in _PARTS:
        return name.lstrip("+")
    pattern, words = NAMINGS[style.naming]
    word = words.split()[_PARTS.index(part)]
    return pattern.format(word, Side=side.title(), S=side[0].upper(), s=side[0])


def make_bvh(qpos, humanoid, style):
    """BVH text for poses that are `style.fps` apart."""
    rest = humanoid.model.qpos0.copy()
    rest[2] = 0.88
    raised = np.radians(45 if style.rest == "a_pose" else 90)
    for side, sign in (("left", 1), ("right", -1)):
        start = humanoid.model.joint(f"{side}_shoulder").qposadr[0]
        rest[start : start + 2] = np.cos(raised / 2), sign * np.sin(raised / 2)
        start = humanoid.model.joint(f"{side}_ankle").qposadr[0]
        half = np.radians(style.rest_toes_up) / 2
        rest[start : start + 3] = np.cos(half), 0, -np.sin(half)
    placement = forward_kinematics(humanoid, np.vstack([rest] * (1 + style.t_pose_first) + [qpos]))
    tilt = {"z": ("x", 0), "y": ("x", -90), "-y": ("x", 90), "x": ("y", 90)}[style.up]
    world = Rotation.from_euler(*tilt, degrees=True) * Rotation.from_rotvec([0, 0, style.facing])
    rows = _skeleton(style)

    def track(row):
        body = humanoid.bodies.index(row[2])
        turn = Rotation.from_quat(placement.body_quat[:, body], scalar_first=True)
        place = world.apply(placement.joint_pos[:, body] + turn.apply(row[3])) / style.unit
        return place, world * turn

    lines, columns, orders = [], [], itertools.cycle(style.orders)

    def write(row, parent_place, parent_turn, keyword):
        place, turn = track(row)
        children = [child for child in rows if child[1] == row[0]]
        turn = turn * turn[0].inv()
        if style.rest == "along_x" and children:
            aim = track(children[0])[0][0] - place[0]
            if np.linalg.norm(aim) > 1e-6:
                turn = turn * Rotation.align_vectors(aim, [1, 0, 0])[0]
        shift = parent_turn.inv().apply(place - parent_place)
        lines.append("End Site" if row[0] == "end" else f"{keyword} {bone_name(style, row[0])}")
        lines.extend(["{", "OFFSET {:.7f} {:.7f} {:.7f}".format(*shift[0])])
        if row[0] != "end":
            local, channels = (parent_turn.inv() * turn)[1:], []
            if style.six_channels or row[1] is None:
                channels += [f"{axis}position" for axis in "XYZ"]
                columns.append(shift[1:])
            if not style.extras or row[1] is None or local.magnitude().max() > 1e-9:
                order = next(orders)
                channels += [f"{axis}rotation" for axis in order]
                columns.append(local.as_euler(order, degrees=True))
            lines.append(" ".join(["CHANNELS", str(len(channels)), *channels]))
        for child in children:
            write(child, place, turn, "JOINT")
        lines.append("}")

    if style.dummy_root:
        lines += ["ROOT Reference", "{", "OFFSET 0 0 0", "CHANNELS 0"]
    write(rows[0], 0, Rotation.identity(), "JOINT" if style.dummy_root else "ROOT")
    lines += ["}"] * style.dummy_root
    values = np.hstack(columns)
    lines += ["MOTION", f"Frames: {len(values)}", f"Frame Time: {1 / style.fps:.8f}"]
    lines += [" ".join(f"{value:.5f}" for value in row) for row in values]
    return "\n".join(["HIERARCHY", *lines, ""])


def joint_tracks(qpos, humanoid):
    positions = forward_kinematics(humanoid, qpos).joint_pos
    return dict(zip(humanoid.bodies, positions.swapaxes(0, 1), strict=True))


def limb_errors(source, result):
    """[segments, F] degrees between limb directions, after the best single turn about Z."""
    a, b = (np.array([j[end] - j[top] for top, end in SEGMENTS]) for j in (source, result))
    a, b = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (a, b))
    angle = np.angle(np.sum((b[..., 0] + 1j * b[..., 1]) * (a[..., 0] - 1j * a[..., 1])))
    a = a @ Rotation.from_rotvec([0, 0, angle]).as_matrix().T
    return np.degrees(np.arccos(np.clip(np.sum(a * b, axis=-1), -1, 1)))


def sole_corners(qpos, humanoid):
    """[feet, F, 4, 3]"""
    placement, soles = forward_kinematics(humanoid, qpos), []
    for name in ("left_ankle", "right_ankle"):
        geom, body = humanoid.model.geom(name), humanoid.bodies.index(name)
        corners = geom.pos + geom.size * np.array(list(itertools.product((-1, 1), (-1, 1), [-1])))
        turn = Rotation.from_quat(placement.body_quat[:, body], scalar_first=True).as_matrix()
        soles.append(placement.joint_pos[:, body, None] + corners @ turn.swapaxes(1, 2))
    return np.array(soles)


def worst_slide(qpos, humanoid):
    """The longest slide of a foot in one stay within 1 cm of the floor.

    From frame to frame a foot slides by the step of the stillest corner that is that low.
    """
    worst = 0.0
    for sole in sole_corners(qpos, humanoid):
        slid = np.zeros(2)
        for before, after in itertools.pairwise(sole):
            steps = (after - before)[np.maximum(before[:, 2], after[:, 2]) < 0.01, :2]
            slid = slid + min(steps, key=np.linalg.norm) if len(steps) else np.zeros(2)
            worst = max(worst, np.linalg.norm(slid))
    return worst


def crab(left_length=0.3):
    """Turned body frames, two hinges in one body, a hinge off its body's origin, a fixed body."""
    limbs = "".join(
        f"""<body name="{side} arm" pos="0.1 {sign * 0.2} 0" euler="0 0 {sign * 40}">
          <joint name="{side}_yaw" axis="0 0 1"/><joint name="{side}_lift" axis="{sign} 0 0"/>
          <geom size="0.03"/>
          <body name="{side}_claw" pos="{length} 0 0" euler="{sign * 25} 10 0">
            <joint name="{side}_claw" type="ball"/><geom size="0.03" pos="0.05 0 0"/>
            <body name="{side}_tip" pos="0.1 0 0"><geom size="0.02"/></body>
          </body>
        </body>"""
        for side, sign, length in (("left", 1, left_length), ("right", -1, 0.3))
    )
    mjcf = f"""<mujoco><worldbody><body name="shell" pos="0 0 0.3"><freejoint/><geom size="0.1"/>
      {limbs}
      <body name="tail" pos="-0.2 0 0"><joint name="tail" axis="0 0 1" pos="0.05 0 0"/>
        <geom size="0.02"/></body>
    </body></worldbody></mujoco>"""
    parts = [f"{side}{part}" for part in (" arm", "_claw", "_tip") for side in ("left", "right")]
    return Character(mjcf, ["shell", *parts, "tail"], [], {}, {})


def random_clip(character, seed=0, frames=6):
    deltas = np.random.default_rng(seed).normal(size=(frames, character.model.nv))
    qpos = character.displace(np.tile(character.model.qpos0, (frames, 1)), deltas)
    return Clip("random", np.arange(frames) / 30, qpos, loop=False)

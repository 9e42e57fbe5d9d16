import json
import logging
import struct
import sys
from dataclasses import asdict, replace
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from handspring.base.errors import InputError
from handspring.config.options import parse_options
from handspring.envs.entities.ground import GroundSpec
from handspring.envs.entities.physics import Entities, build_model
from handspring.envs.tasks.configs import DribbleConfig
from handspring.envs.terms.goals.dribble import Dribble
from handspring.envs.terrain.keys import TerrainKeys
from handspring.evaluation.trained import open_trained
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.characters.models import looks as model_looks
from handspring.motion.loading import load_character, load_clips
from handspring.replay.display.figure import KINDS, visible_geoms
from handspring.storage.checkpoint import read_checkpoint, write_checkpoint

GYMNASIUM = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
MOTOR = '<actuator><motor joint="knee" gear="30" ctrlrange="-1 1"/></actuator>'
SHIN = '<geom type="capsule" fromto="0 0 0 0 0 -.3" size=".04"/>'


def mjcf(joint='<joint name="knee"/>', shin=SHIN, world="", rest=MOTOR, root="<freejoint/>"):
    return f"""<mujoco>
  <!-- A comment with -- in it,
       over two lines. -->
  <worldbody>{world}
    <body name="torso" pos="0 0 1">{root}<geom size=".1"/>
      <body name="shin" pos="0 0 -.2">
        {joint}{shin}
      </body>
    </body>
  </worldbody>
  {rest}
</mujoco>"""


def link(name, mass=0.0, shape="", at="0 0 0", inertia=0.0):
    origin = f'<origin xyz="{at}"/>'
    moments = f'ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"'
    inertial = f'<inertial>{origin}<mass value="{mass}"/><inertia {moments}/></inertial>'
    collision = f"<collision>{origin}<geometry>{shape}</geometry></collision>"
    return f'<link name="{name}">{inertial * bool(mass)}{collision * bool(shape)}</link>\n'


def joint(name, kind, parent, child, at="0 0 0", axis="0 1 0", effort=20):
    limit = f'<limit lower="-2" upper="2" effort="{effort}" velocity="20"/>'
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{at}"/><axis xyz="{axis}"/>{limit * (kind not in ("fixed", "floating"))}'
        "</joint>\n"
    )


def quadruped(effort=20, extra=""):
    """With what real URDFs have: no free root, massless links, fixed feet, others' sections."""
    text = link("base") + link("trunk", 5, '<box size=".45 .2 .1"/>', inertia=0.06)
    text += joint("mount", "fixed", "base", "trunk")
    text += link("imu", 0.1, inertia=1e-5) + joint("imu", "fixed", "trunk", "imu", ".1 0 0")
    bone = '<cylinder radius=".02" length=".14"/>'
    for leg, at in {"fl": ".2 .13", "fr": ".2 -.13", "bl": "-.2 .13", "br": "-.2 -.13"}.items():
        hip, thigh, shin, foot = (f"{leg}_{part}" for part in ("hip", "thigh", "shin", "foot"))
        text += link(hip) + link(thigh, 0.7, bone, "0 0 -.1", 0.003)
        text += link(shin, 0.2, bone, "0 0 -.1", 0.001)
        text += link(foot, 0.05, '<sphere radius=".025"/>', inertia=1e-5)
        text += joint(f"{leg}_roll", "revolute", "trunk", hip, f"{at} 0", "1 0 0", effort)
        text += joint(f"{leg}_pitch", "revolute", hip, thigh, effort=effort)
        text += joint(f"{leg}_knee", "revolute", thigh, shin, "0 0 -.2", effort=effort)
        text += joint(f"{leg}_ankle", "fixed", shin, foot, "0 0 -.2")
    gazebo = '<gazebo><plugin name="control" filename="libcontrol.so"/></gazebo>'
    return f'<?xml version="1.0"?>\n<robot name="dog">\n{text}{extra}{gazebo}</robot>\n'


def write_stl(path, points):
    faces = points[ConvexHull(points).simplices]
    outward = np.sum(np.cross(*np.diff(faces, axis=1).swapaxes(0, 1)) * faces[:, 0], axis=1) > 0
    faces = np.where(outward[:, None, None], faces, faces[:, ::-1])
    records = b"".join(struct.pack("<12fH", 0, 0, 0, *face.ravel(), 0) for face in faces)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(80) + struct.pack("<I", len(faces)) + records)


def egg(count):
    points = np.random.default_rng(0).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * [0.05, 0.1, 0.15]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("models")

    def load_text(text, folder=scratch):
        path = folder / ("robot.urdf" if "<robot" in text else "robot.xml")
        path.write_text(text, "utf-8")
        return load_character(str(path), [Path()])

    return load_text


def gym_character(name):
    return load_character(name, [GYMNASIUM])


def random_poses(character, count, seed=0):
    spread = np.random.default_rng(seed).normal(size=(count, character.model.nv))
    return character.displace(np.tile(character.model.qpos0, (count, 1)), spread)


def scene_model(character, substeps=2):
    return build_model(Entities.alone(character), substeps)


def floor_contacts(character, qpos):
    model = scene_model(character)
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_forward(model, data)
    return [contact for contact in data.contact if model.geom("floor").id in contact.geom]


def test_gymnasium_humanoid():
    character = gym_character("humanoid.xml")
    # Its motors are listed in another order than its joints.
    limits = [character.torque_limits[f"right_{name}"] for name in ("hip_y", "knee", "elbow")]
    assert limits == pytest.approx([120, 80, 10])
    assert character.end_effectors == [
        "right_foot",
        "left_foot",
        "right_lower_arm",
        "left_lower_arm",
    ]
    assert np.degrees(character.model.joint("right_knee").range) == pytest.approx([-160, -2])


def test_unnamed_parts_are_named(load):
    assert gym_character("ant.xml").end_effectors == [f"ankle_{leg}" for leg in (1, 2, 3, 4)]
    hinges = '<joint axis="1 0 0" actuatorfrcrange="-5 5"/><joint actuatorfrcrange="-7 7"/>'
    assert load(mjcf(hinges, rest="")).torque_limits == {"shin": 5, "shin_2": 7}


AWKWARD = mjcf(
    '<joint name="knee" ref="20" springref="-30" stiffness="3" damping=".2" pos="0 0 .1"/>',
    f'<frame euler="10 20 30">{SHIN}<geom size=".2" pos=".1 0 0" contype="0" conaffinity="0"/>'
    '</frame><body euler="0 40 0" pos="0 0 -.4"><joint name="ankle" type="ball" armature=".1"/>'
    '<geom type="ellipsoid" size=".1 .05 .02" pos=".05 0 0"/>'
    '<body><geom size="1" mass="0"/></body></body>',
    world='<geom type="plane" size="1 1 1"/><light/><body pos="3 0 0"><geom size="1"/></body>',
    rest='<actuator><motor joint="knee" ctrlrange="-1 1" gear="9" armature=".01" damping=".02"/>'
    '<orientation joint="ankle" kp="0" kv="0" forcerange="0 4"/></actuator>'
    '<sensor><jointpos joint="knee"/></sensor><keyframe><key name="home"/></keyframe>',
)


@pytest.mark.parametrize("name", ["humanoid.xml", "ant.xml", "awkward"])
def test_moves_like_the_original(load, name):
    text = AWKWARD if name == "awkward" else (GYMNASIUM / name).read_text()
    character, original = load(text), mujoco.MjModel.from_xml_string(text)
    for seed in range(5):
        accelerations = []
        for model in (original, character.model):
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
            data = mujoco.MjData(model)
            data.qpos[:] = random_poses(character, 1, seed)[0]
            data.qvel[:] = data.qfrc_applied[:] = np.random.default_rng(seed).normal(size=model.nv)
            mujoco.mj_forward(model, data)
            accelerations.append(data.qacc)
        np.testing.assert_allclose(*accelerations, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "actuators", "limit"),
    [
        ("", '<motor joint="knee" gear="-30" ctrlrange="-1 .5"/>', 15),
        ("", '<motor joint="knee" gear="30" ctrlrange="-1 1" forcerange="-.2 .2"/>', 6),
        ("", '<general joint="knee" gainprm="40" ctrlrange="-1 1"/>', 40),
        ("", '<position joint="knee" kp="9" gear="2" ctrlrange="-1 1" forcerange="-7 7"/>', 14),
        ("", '<motor joint="knee" ctrlrange="0 3"/><motor joint="knee" ctrlrange="-4 0"/>', 3),
        ('actuatorfrcrange="-8 8"', '<motor joint="knee" gear="30" ctrlrange="-1 1"/>', 8),
        ('actuatorfrcrange="-8 8"', '<position joint="knee"/>', 8),
        ('type="ball"', '<orientation joint="knee" forcerange="0 12"/>', 12),
        (
            'type="ball"',
            "".join(
                f'<motor joint="knee" gear="{gear}" ctrlrange="-1 1"/>'
                for gear in ("9 0 0", "0 5 0", "0 0 7")
            ),
            5,
        ),
    ],
)
def test_torque_limits(load, attributes, actuators, limit):
    text = mjcf(f'<joint name="knee" {attributes}/>', rest=f"<actuator>{actuators}</actuator>")
    assert load(text).torque_limits == {"knee": pytest.approx(limit)}


@pytest.mark.parametrize("kind", [None, "fixed", "floating"])
def test_urdf_gets_a_free_root(load, kind):
    anchor = "world" if kind == "fixed" else "odom"
    character = load(
        quadruped(extra=link(anchor) + joint("j", kind, anchor, "base") if kind else "")
    )
    assert (character.bodies[0], character.model.nq) == ("base", 19)
    assert "imu" not in character.bodies
    assert character.model.body_mass.sum() == pytest.approx(8.9, abs=1e-3)
    assert character.end_effectors == ["fl_foot", "fr_foot", "bl_foot", "br_foot"]
    assert set(character.torque_limits.values()) == {20}


def test_a_spherical_urdf_joint_takes_its_effort(load):
    wag = joint("wag", "spherical", "trunk", "tail", effort=2.5).replace('lower="-2"', 'lower="0"')
    assert load(quadruped(extra=link("tail", 1, inertia=0.1) + wag)).torque_limits["wag"] == 2.5


BOX = '<box size=".4 .2 .1"/>'


def hopper(trunk, leg, extra=""):
    hip = joint("hip", "revolute", "trunk", "leg", "0 0 -.3")
    return f'<robot name="hopper">{trunk}{leg}{hip}{extra}</robot>'


@pytest.mark.parametrize(
    ("ballast", "leg", "total", "warning"),
    [(3, 1, 4, ""), (3, 0, 3, "weigh nothing: leg."), (0, 0, 16, "estimated from the shapes")],
)
def test_urdf_masses_are_estimated_only_if_none_is_given(
    load, caplog, ballast, leg, total, warning
):
    weld = link("ballast", ballast, inertia=0.02) + joint("weld", "fixed", "trunk", "ballast")
    character = load(hopper(link("trunk", 0, BOX), link("leg", leg, BOX, inertia=0.01), weld))
    assert character.model.body_mass.sum() == pytest.approx(total, abs=1e-4)
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def frictions_on_the_floor(character):
    """Each body's (condim, sliding friction), as MuJoCo finds them when all of it is sunk."""
    qpos = character.model.qpos0.copy()
    qpos[2] = -1
    names = [character.model.body(body).name for body in character.model.geom_bodyid]
    contacts = floor_contacts(character, qpos)
    return {names[max(c.geom) - 1]: (c.dim, pytest.approx(c.friction[0])) for c in contacts}


PLANE = '<geom name="ground" type="plane" size="1 1 1"/>'
PAIR = '<contact><pair geom1="ground" geom2="foot" condim="4" friction=".6 .6"/></contact>'


@pytest.mark.parametrize(
    ("attributes", "rest", "expected"),
    [
        ('solimp=".5"', "", (3, 0.9)),
        ('friction=".2"', "", (3, 0.2)),
        ('friction="1"', "", (3, 1)),
        (
            'class="c"',
            '<default><default class="c"><geom friction="2"/></default></default>',
            (3, 2),
        ),
        ('friction=".4" condim="1"', "", (3, 0.4)),
        ('friction=".4" condim="6" priority="1"', "", (6, 0.4)),
        ('condim="1" priority="1"', "", (1, 1)),
        ('contype="0" conaffinity="0"', PAIR, (4, 0.6)),
    ],
)
def test_a_stated_friction_holds_against_the_floor(load, attributes, rest, expected):
    foot = f'<geom name="foot" size=".1" {attributes}/>'
    character = load(mjcf(shin=foot, world=PLANE, rest=MOTOR + rest))
    stored = json.loads(json.dumps(asdict(character)))
    assert frictions_on_the_floor(Character(**stored)) == {"torso": (3, 0.9), "shin": expected}
    del stored["floor_contacts"]  # a policy that was trained without them keeps its physics
    assert frictions_on_the_floor(Character(**stored))["shin"] == (3, 0.9)


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ('<contact><lateral_friction value=".3"/></contact>', ""),
        ("", '<gazebo reference="leg"><mu1> 0.3 </mu1><mu2>0.3</mu2></gazebo>'),
        ("", '<gazebo reference="leg"><mu1 value="0.3"/></gazebo>'),
    ],
)
def test_a_urdfs_friction_holds_too(load, inside, outside):
    leg = link("leg", 1, BOX, inertia=0.01).replace("</link>", inside + "</link>")
    character = load(hopper(link("trunk", 1, BOX, inertia=0.01), leg, outside))
    assert frictions_on_the_floor(character) == {"trunk": (3, 0.9), "leg": (3, 0.3)}


def test_a_stated_friction_holds_on_terrain(load):
    character = load(mjcf(shin=SHIN.replace("/>", ' friction=".2"/>')))
    keys = TerrainKeys.model_validate({"terrain_height": 1})
    ground = GroundSpec(keys, np.ones((8, 8)) - np.eye(8)[:1])
    model = build_model(replace(Entities.alone(character), ground=ground), 2)
    data, on_terrain = mujoco.MjData(model), {}
    for data.qpos[2] in np.arange(0, 2, 0.05):
        mujoco.mj_forward(model, data)
        for contact in data.contact:
            if mujoco.mjtGeom.mjGEOM_HFIELD.value in model.geom_type[contact.geom]:
                body = model.body(model.geom_bodyid[contact.geom].max()).name
                on_terrain[body] = contact.friction[0]
    assert on_terrain == pytest.approx({"torso": 0.9, "shin": 0.2})


def test_a_friction_that_is_no_number_is_refused(load):
    with pytest.raises(InputError, match="line 40: <mu1> is '0,8'"):
        load(quadruped(extra='<gazebo reference="fl_foot"><mu1>0,8</mu1></gazebo>'))


def test_a_huge_effort_does_not_make_a_huge_rotor(load):
    assert scene_model(load(quadruped(effort=1e6))).dof_armature.max() < 0.05


@pytest.mark.parametrize("substeps", [2, 4])
@pytest.mark.parametrize("name", ["humanoid.xml", "ant.xml", "weak", "strong"])
def test_servos_settle_within_their_limits(load, name, substeps, request):
    if (name, substeps) == ("strong", 2):
        reason = "at 60 Hz, limbs thrown at 70 rad/s set a body in free fall spinning"
        request.applymarker(pytest.mark.xfail(reason=reason))
    efforts = {"weak": 3, "strong": 1000}
    character = load(quadruped(efforts[name])) if name in efforts else gym_character(name)
    model = scene_model(character, substeps)
    model.opt.gravity[:] = 0
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    limits, (low, high) = np.array([*character.torque_limits.values()]), model.jnt_range[1:].T
    for _ in range(3):  # jumps across the range, which saturate the servos
        data.ctrl[:] = low + (high - low) * rng.uniform(0.1, 0.9, model.nu)
        for _ in range(60 * substeps):
            mujoco.mj_step(model, data)
            assert (np.abs(data.qfrc_actuator[6:]) <= limits + 1e-9).all()
        assert np.abs(data.qvel[6:]).max() < 0.05
        assert np.abs(data.qpos[7:] - data.ctrl).max() < 0.3  # the humanoid has springs


@pytest.mark.parametrize(
    "shape",
    [
        'type="ellipsoid" size=".3 .1 .5"',
        'type="mesh" mesh="lump" euler="10 20 30"',
        'size=".4" contype="2" conaffinity="4"',
        'size=".4" contype="0" conaffinity="0" name="paired"',
    ],
)
def test_lowest_point_is_where_the_floor_is_met(load, shape):
    rest = '<asset><mesh name="lump" vertex="0 0 -.5 .3 0 0 0 .3 0 -.2 -.2 .1 0 0 .4"/></asset>'
    rest += '<contact><pair geom1="floor" geom2="paired"/></contact>' * ("paired" in shape)
    floor = '<geom name="floor" type="plane" size="1 1 1"/>'
    character = load(mjcf(shin=f"<geom {shape}/>", world=floor, rest=rest + MOTOR))
    poses = random_poses(character, 8)
    poses[:, 2] -= forward_kinematics(character, poses).clearance[:, 1] + 0.01
    for qpos in poses:
        depths = [c.dist for c in floor_contacts(character, qpos) if c.geom[1] == 2]
        assert min(depths) == pytest.approx(-0.01, abs=1e-5)


def test_own_rules_on_self_collision_are_kept(load):
    def collides(masks="", rest=""):
        foot = f'<body name="foot"><joint actuatorfrcrange="-1 1"/><geom size=".2" {masks}/></body>'
        model = load(mjcf(shin=SHIN + foot, rest=MOTOR + rest)).model
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        return data.ncon > 0

    assert collides()
    assert not collides('contype="2" conaffinity="2"')
    assert not collides(rest='<contact><exclude body1="torso" body2="foot"/></contact>')


def test_a_visual_geom_never_touches_the_floor(load):
    character = load(mjcf(shin='<geom size=".5" contype="0" conaffinity="0"/>'))
    assert character.model.ngeom == 2
    assert not floor_contacts(character, [0, 0, 0.2, 1, 0, 0, 0, 0])


def test_a_replay_draws_the_visual_shapes_and_simulates_the_same(load):
    character = load(
        mjcf(shin=SHIN + '<geom type="box" size=".1 .2 .3" contype="0" conaffinity="0"/>')
    )
    stored = Entities.alone(Character(**asdict(character)))
    plain, drawn = (build_model(stored, 2, drawn=drawn) for drawn in (False, True))
    assert [KINDS[drawn.geom_type[geom]] for geom in visible_geoms(drawn)] == [
        "sphere",
        "capsule",
        "box",
    ]
    ends = []
    for model in (plain, drawn):
        mujoco.mj_step(model, data := mujoco.MjData(model), 90)
        ends.append(data.qpos.tolist())
    assert ends[0] == ends[1]


def test_a_urdfs_visual_mesh_is_coarsened_and_follows_its_link(load, tmp_path, monkeypatch):
    monkeypatch.setattr(model_looks, "MAX_TRIANGLES", 500)
    trimesh.creation.icosphere(4, radius=0.1).export(tmp_path / "ball.stl")
    visual = '<visual><geometry><mesh filename="ball.stl"/></geometry></visual></link>'
    extra = link("lamp").replace("</link>", visual) + joint(
        "post", "fixed", "imu", "lamp", "0 0 .3"
    )
    character = load(quadruped(extra=extra), tmp_path)
    (look,) = character.looks.values()
    assert 100 < len(look["faces"]) <= 500
    np.testing.assert_allclose(np.linalg.norm(look["vertices"], axis=1), 0.1, atol=0.003)
    model = build_model(Entities.alone(character), 2, drawn=True)
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    (place,) = data.geom_xpos[model.geom_dataid >= 0] - data.xpos[1]
    np.testing.assert_allclose(place, [0.1, 0, 0.3], atol=0.005)


def test_a_body_may_be_called_ball(load):
    character = load(mjcf().replace("shin", "ball"))
    props = Dribble.props(DribbleConfig())
    assert build_model(Entities(Entities.alone(character).characters, props), 2).nq == 15


def test_includes_and_meshes_are_inlined(load, tmp_path):
    write_stl(tmp_path / "assets" / "egg.stl", egg(2000))
    (tmp_path / "motors.xml").write_text(f"<mujocoinclude>{MOTOR}</mujocoinclude>")
    rest = '<compiler meshdir="assets"/><include file="motors.xml"/><asset><mesh file="egg.stl"/>'
    rest += '<texture name="t" file="lost.png"/><material name="m" texture="t" rgba="1 0 0 1"/>'
    shin = '<geom type="mesh" mesh="egg" material="m"/>'
    stored = tmp_path / "stored.safetensors"
    write_checkpoint(asdict(load(mjcf(shin=shin, rest=rest + "</asset>"), tmp_path)), stored)
    (tmp_path / "assets" / "egg.stl").unlink()
    tree = read_checkpoint(stored)
    character = Character(**{key: tree[key] for key in tree.keys() - {"format_version"}})
    assert [len(look["vertices"]) for look in character.looks.values()] > [128]
    assert character.model.mesh_vertnum[0] <= 128
    assert character.model.geom_rgba[1] == pytest.approx([1, 0, 0, 1])
    lowest = forward_kinematics(character, character.model.qpos0[None]).clearance[0, 1]
    assert lowest == pytest.approx(1 - 0.2 - 0.15, abs=0.005)


def write_brick(path):
    """A mesh that spans 0.4 by 0.2 by 0.1 m about (0, 0, 0.05), in the format of `path`."""
    import trimesh

    brick = trimesh.creation.box(bounds=[[-0.2, -0.1, 0], [0.2, 0.1, 0.1]])
    if path.suffix != ".dae":
        brick.export(path, {".STL": "stl_ascii", ".ply": "ply"}[path.suffix])
        return
    # In centimetres, and placed by its node, as modelling programs save it.
    text = brick.apply_translation([0, 0, -1]).apply_scale(100).export(file_type="dae").decode()
    text = text.replace("<up_axis>", '<unit name="cm" meter="0.01"/><up_axis>')
    path.write_text(text.replace("<instance_geo", "<translate>0 0 100</translate><instance_geo"))


@pytest.mark.parametrize("name", ["brick.STL", "brick.dae", "brick.ply"])
def test_meshes_that_mujoco_cannot_read(load, tmp_path, monkeypatch, name):
    pytest.importorskip("trimesh")
    write_brick(tmp_path / name)
    leg = link("leg", 1, f'<mesh filename="{name}" scale="1 1 -2"/>', inertia=0.01)
    urdf = hopper(link("trunk", 1, BOX, inertia=0.01), leg)
    character = load(urdf, tmp_path)
    lowest = forward_kinematics(character, character.model.qpos0[None]).clearance[0, 1]
    assert lowest == pytest.approx(-0.3 - 0.2, abs=1e-5)
    asset = f'<asset><mesh file="{name}"/></asset>'
    character = load(mjcf(shin='<geom type="mesh" mesh="brick"/>', rest=MOTOR + asset), tmp_path)
    assert character.model.body("shin").mass == pytest.approx(8, rel=1e-4)

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(InputError, match=f"{name}: .*Export it again"):
        load(urdf, tmp_path)
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(InputError, match=f"{name}: .*needs the meshes extra"):
        load(urdf, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_part_of_an_obj_file_is_read(load, tmp_path, encoding):
    corners = "v {0} 0 0\nv {0} .3 0\nv {0} 0 .3\nv {1} 0 0\n"
    faces = "f -4 -3 -2\nf -4 -1 -3\nf -4 -2 -1\nf -3 -1 -2\n"
    text = corners.format(0, -0.2) + faces + "o second\n" + corners.format(1, 0.8) + faces
    (tmp_path / "two.obj").write_text(text, encoding)
    asset = '<compiler meshdir="."/><asset><mesh file="two.obj" inertia="exact"/></asset>'
    character = load(mjcf(shin='<geom type="mesh" mesh="two"/>', rest=MOTOR + asset), tmp_path)
    assert character.model.body("shin").mass == pytest.approx(2 * 3, rel=1e-5)


def test_another_format_is_answered_with_those_that_are_read(tmp_path):
    (tmp_path / "hero.fbx").write_bytes(b"Kaydara FBX Binary  \0\x1a\xe8")
    with pytest.raises(InputError, match=r"MJCF \(.xml\), URDF"):
        load_character("hero.fbx", [tmp_path])


def test_a_body_is_found_however_its_accents_are_stored(load):
    character = load(mjcf().replace("shin", "Pe\u0301"))
    assert character.find_bodies(["p\u00e9"], "fall_contact_bodies").tolist() == [1]


def test_urdf_meshes_are_found_in_their_package(load, tmp_path):
    write_stl(tmp_path / "meshes" / "egg.stl", egg(20))
    (tmp_path / "urdf").mkdir()
    head = link("head", 1, '<mesh filename="package://dog/meshes/egg.stl"/>', inertia=0.01)
    visual = '<visual><geometry><mesh filename="package://dog/lost.dae"/></geometry></visual>'
    extra = head.replace("</link>", visual + "</link>") + joint("neck", "fixed", "trunk", "head")
    assert load(quadruped(extra=extra), tmp_path / "urdf").model.mesh_vertnum.tolist() == [20]


@pytest.mark.parametrize(
    "stored",
    [
        '<mujoco><include file="other.xml"/></mujoco>',
        '<mujoco><asset><mesh name="a"file ="other.stl"/></asset></mujoco>',
        '<mujoco><extension><plugin plugin="mujoco.pid"/></extension></mujoco>',
    ],
)
def test_a_stored_character_cannot_name_files(humanoid, stored):
    with pytest.raises(InputError, match="--character_files"):
        Character(**asdict(humanoid) | {"mjcf": stored})


def test_what_is_left_out_is_reported(load, caplog):
    rest = '<tendon><fixed range="0 1"><joint joint="knee" coef="1"/></fixed></tendon>'
    with caplog.at_level(logging.WARNING, "handspring"):
        gym_character("humanoid.xml")  # its tendons do nothing
        assert not caplog.text
        load(mjcf(rest=MOTOR + rest))
    assert "left out tendons" in caplog.text


@pytest.mark.parametrize("shape", ["", '<geom size=".1" contype="0" conaffinity="0"/>'])
def test_a_placeholder_is_skipped_and_keeps_its_motors_number(load, shape):
    inertial = '<inertial pos="0 0 0" mass=".1" diaginertia=".1 .1 .1"/>'
    spare = f'<body pos="0 0 20">{inertial}<joint name="spare"/>{shape}</body>'
    rest = MOTOR.replace("<motor", '<motor joint="spare"/><motor')
    character = load(mjcf(world=spare, rest=rest + '<sensor><jointpos joint="spare"/></sensor>'))
    assert character.joints == ["knee"] and character.motors == ["spare", "knee"]
    assert character.torque_limits == {"knee": 30} and character.physics["motors"] == [0]


def test_only_actuators_number_a_models_motors(load):
    assert load(quadruped()).motors == []
    stored = asdict(load(mjcf()))
    del stored["physics"]["motor_names"], stored["speed_limits"]  # as in an older checkpoint
    assert Character(**stored).motors == ["knee"]


POSITION = '<actuator><position joint="knee" ctrlrange="-1 1"/></actuator>'
LOOSE = '<body><freejoint name="toy"/><geom size="1"/></body>'
DOOR = '<body><joint name="door"/><geom size="1"/></body>'
TAIL = link("tail", 1, inertia=0.1)
REFUSED = {
    "line 7: joint knee slides": mjcf('<joint name="knee" type="slide"/>'),
    "line 7: joint knee has no torque limit.*actuatorfrcrange": mjcf(rest=POSITION),
    "knee has no torque limit.*below and above": mjcf(rest=MOTOR.replace("-1 1", "0 1")),
    "knee has no torque limit.*orientation": mjcf('<joint name="knee" type="ball"/>'),
    "second free joint, after toy": mjcf(world=LOOSE),
    "line 4: joint door is outside torso": mjcf(world=DOOR),
    "line 5: body torso is fixed.*freejoint": mjcf(root=""),
    "joint x ties torso.*freejoint": mjcf(root='<joint name="x" type="slide"/>'),
    "no joint can move": mjcf("", rest=""),
    "touch the floor": mjcf(rest=MOTOR + '<default><geom contype="0" conaffinity="0"/></default>'),
    "too far apart": mjcf(shin='<geom size=".1" mass="1e30"/>'),
    "damping is inf": mjcf('<joint name="knee" damping="inf"/>'),
    "in metres": mjcf(shin='<geom size="300"/>'),
    "line 7: pos is 0 NaN 0": mjcf(shin='<geom size="1" pos="0 NaN 0"/>'),
    "line 7: MuJoCo refuses it.*sise": mjcf(shin='<geom sise="1"/>'),
    "line 8: not valid XML": mjcf(shin="<geom>"),
    "line 11: <plugin>": mjcf(rest='<extension><plugin plugin="mujoco.pid"/></extension>'),
    "<plugin> is not": mjcf(rest='<sensor><plugin plugin="mujoco.sensor.touch_grid"/></sensor>'),
    "<model>.*one file": mjcf(rest='<asset><model file="other.xml"/></asset>'),
    "included twice": mjcf(rest='<include file="robot.xml"/>'),
    "lost.xml: no such file": mjcf(rest='<include file="lost.xml"/>'),
    "mesh lost.stl is missing": mjcf(rest='<asset><mesh file="lost.stl"/></asset>'),
    "a.step must be converted": mjcf(rest='<asset><mesh file="a.step"/></asset>'),
    "entities": '<!DOCTYPE mujoco [<!ENTITY a "1">]>' + mjcf(),
    "limit of 160 levels": mjcf(shin="<body>" * 2000 + "</body>" * 2000),
    "130 bodies; the limit is 128": mjcf(shin=SHIN + "<body/>" * 128),
    "20,000 elements": mjcf(shin=f'<replicate count="999999">{SHIN}</replicate>'),
    "begins with <sdf>": "<sdf/>",
    "xacro template": quadruped(extra='<xacro:leg side="left"/>'),
    "joint fl_roll has no torque limit.*effort": quadruped(effort=0),
    "line 41: joint wag slides.*revolute": quadruped(
        extra=TAIL + joint("wag", "prismatic", "trunk", "tail")
    ),
    "line 41: joint wag_TX slides": quadruped(extra=TAIL + joint("wag", "planar", "trunk", "tail")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(load, message):
    with pytest.raises(InputError, match=rf"robot\.(xml|urdf).*{message}"):
        load(REFUSED[message])


@given(st.sampled_from([AWKWARD, quadruped()]), st.data())
def test_any_value_loads_or_is_refused(load, text, data):
    parts = text.split('"')
    index = 2 * data.draw(st.integers(0, len(parts) // 2 - 1)) + 1
    parts[index] = data.draw(
        st.sampled_from(["", "0", "-1", "1,5", "1e99", "inf", "world", "0 0 0"])
    )
    try:
        character = load('"'.join(parts))
    except InputError:
        return
    assert np.isfinite(scene_model(character).dof_armature).all()


def test_the_humanoids_clips_are_refused_for_others():
    with pytest.raises(InputError, match="Name a clip that is made for it"):
        load_clips("builtin:walk", gym_character("ant.xml"), [])


@pytest.mark.slow
def test_a_run_needs_none_of_its_files(tiny_run, load, tmp_path):
    write_stl(tmp_path / "egg.stl", egg(20))
    head = link("head", 1, '<mesh filename="egg.stl"/>', inertia=0.01)
    character = load(quadruped(extra=head + joint("neck", "fixed", "trunk", "head")), tmp_path)
    np.savez(tmp_path / "stand.npz", qpos=character.model.qpos0, fps=30, loop=True)
    files = {"character_files": tmp_path / "robot.urdf", "motion_file": tmp_path / "stand.npz"}
    run = tiny_run("args/ppo.txt", **{key: str(path) for key, path in files.items()})
    for path in [*files.values(), tmp_path / "egg.stl"]:
        path.unlink()
    trained = open_trained(str(run), parse_options([]))
    assert trained.factory.character == character
    assert trained.evaluate(1, 0, 1)["survival"] == 1


_LEG = """<mujoco><worldbody><body><freejoint/><geom size="0.1"/><body pos="0 0 -0.3">
<joint name="knee" {}/><geom name="foot" size="0.1"/></body></body></worldbody>{}</mujoco>"""


def test_a_pair_may_name_the_floor_of_a_scene_that_is_not_there(tmp_path):
    pair = '<contact><pair geom1="foot" geom2="{}" friction="0.3 0.3"/></contact>'
    (path := tmp_path / "leg.xml").write_text(_LEG.format('actuatorfrcrange="-5 5"', pair))
    text = path.read_text()
    path.write_text(text.format("ground"))
    (contact,) = load_character("leg.xml", [tmp_path]).floor_contacts.values()
    assert contact["friction"][0] == 0.3
    path.write_text(text.format("toe"))
    with pytest.raises(InputError, match="toe"):
        load_character("leg.xml", [tmp_path])


@pytest.mark.parametrize(("stated", "limit"), [("", 7), ('actuatorfrcrange="-5 5"', 5)])
def test_given_torque_limits_fill_only_those_that_a_model_lacks(tmp_path, stated, limit):
    (tmp_path / "leg.xml").write_text(_LEG.format(stated, ""))
    assert load_character("leg.xml", [tmp_path], {"knee": 7}).torque_limits == {"knee": limit}

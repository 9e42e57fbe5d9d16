"""Bodies that are built from a rig, and the way to them and back."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.bodies.back import OwnRigFile
from handspring.motion.bodies.building import build_body
from handspring.motion.bodies.creature import Creature, body_names, bones_of
from handspring.motion.bodies.fitting import fit_poses, twist
from handspring.motion.bodies.flesh import DIRECTIONS
from handspring.motion.bodies.importing import fit_warnings, hidden_travel
from handspring.motion.bodies.people import find_person
from handspring.motion.bodies.shapes import fit_capsules
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats import read_motion
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.character_motion import character_motion
from handspring.motion.retarget.importer import import_capture
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rigs.turning import turn_bones
from tests.creatures import SPEED, animal, rehung, save

DETECTED = ImportOptions()


def creature_of(motion, **options):
    return Creature.of(motion, ImportOptions(**options))


@pytest.fixture(scope="module")
def dog():
    creature = creature_of(animal())
    return creature, build_body(creature).character


def test_large_bones_get_joints_and_the_rest_are_merged(dog):
    model = dog[1].model
    legs = {f"{part}{n}.{side}" for part in ("thigh", "shin") for n in "01" for side in "LR"}
    assert dog[1].bodies[0] == "hips"
    assert set(dog[1].joints) == legs | {"head", "tail"}
    assert model.joint("thigh0.L").type == mujoco.mjtJoint.mjJNT_BALL
    assert model.joint("shin0.L").type == mujoco.mjtJoint.mjJNT_HINGE


def test_a_body_stands_on_the_floor_and_faces_along_x(dog):
    character = dog[1]
    stand = forward_kinematics(character, character.model.qpos0[None])
    assert stand.clearance.min() == pytest.approx(0, abs=1e-4)
    head = stand.joint_pos[0, character.bodies.index("head")] - stand.joint_pos[0, 0]
    assert head == pytest.approx([0.65, 0, 0.1], abs=1e-3)


def test_the_body_reaches_the_files_joints_within_its_ranges(dog):
    creature, character = dog
    qpos, bones = (
        fit_poses(creature, character, creature.poses),
        bones_of(character, creature.motion),
    )
    apart = (
        forward_kinematics(character, qpos).joint_pos
        - creature.placed(creature.poses).pos[:, bones]
    )
    assert np.abs(apart[:, np.array(bones) >= 0]).max() < 1e-3
    knee = character.model.joint("shin0.L")
    angles = qpos[:, knee.qposadr[0]]
    assert knee.range == pytest.approx([angles.min() - 0.3, angles.max() + 0.3], abs=0.02)


def test_a_larger_body_is_heavier_and_stronger_in_proportion(dog):
    small, large = dog[1], build_body(creature_of(animal(size=4), units="m")).character
    assert large.model.body_mass.sum() == pytest.approx(4**3 * small.model.body_mass.sum(), 0.01)
    for joint, limit in small.torque_limits.items():
        assert large.torque_limits[joint] == pytest.approx(4**4 * limit, 0.05)
    assert small.scale == 1 < large.scale


def test_a_motion_on_the_spot_is_given_the_travel_of_its_steps():
    assert hidden_travel(creature_of(animal())) == pytest.approx([0, -SPEED], abs=0.03)
    assert not hidden_travel(creature_of(animal(travels=True))).any()


def test_feet_that_hang_from_the_root_are_carried_by_their_legs():
    motion = animal()
    loose = rehung(
        motion,
        {name: "root" for name in motion.names if name.startswith("shin") and "End" not in name},
    )
    creature = creature_of(loose)
    assert creature.body.parents == motion.parents
    assert motion.names[creature.top] == "hips"


@pytest.mark.parametrize(("unit", "up"), [(100, [0, 1, 0]), (1000, [0, 0, 1])])
def test_the_unit_and_the_up_axis_are_guessed_where_a_file_has_none(unit, up, dog):
    motion, turn = animal(), rotations.about(0, np.pi / 2 * up[2])
    creature = creature_of(
        replace(motion, rest=motion.rest.moved(turn, unit), poses=motion.poses.moved(turn, unit))
    )
    assert creature.scale == 1 / unit
    assert creature.placed(creature.poses).pos == pytest.approx(
        dog[0].placed(dog[0].poses).pos, abs=2e-3
    )


def test_a_mesh_gives_the_masses_and_the_file_its_unit(tmp_path):
    creature = creature_of(read_motion(save(animal(size=0.1), tmp_path / "mouse.glb")))
    assert creature.scale == pytest.approx(1)
    # The skin of a bone is two pyramids, on a square whose diagonal is a fifth of its length.
    length = 0.1 * 0.25
    shin = creature.flesh[creature.names.index("shin0.L")]
    assert shin.volume == pytest.approx((0.2 * length) ** 2 / 2 * length / 3, rel=0.01)


def test_only_a_person_is_taken_for_one(humanoid, walk):
    assert find_person(character_motion(walk, humanoid), DETECTED)
    assert not any(find_person(animal(pairs), DETECTED) for pairs in (1, 2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".glb", ".bvh"])
def test_the_way_back_keeps_merged_bones_and_takes_the_travel_out(suffix, tmp_path):
    path = save(animal(), tmp_path / f"dog{suffix}")
    motion = read_motion(path)
    character = build_body(creature_of(motion)).character
    reference = import_capture(path, character, ImportOptions(fps=30)).clip
    assert reference.qpos[-1, :2] == pytest.approx([SPEED * reference.duration, 0], abs=0.02)
    turns = np.zeros((len(reference.qpos), character.model.nv))
    turns[:, 2], turns[:, character.model.joint("tail").dofadr[0] + 1] = 0.1, 0.5
    clip = replace(reference, qpos=character.displace(reference.qpos, turns))
    OwnRigFile(path, character, is_reference=True).posed(clip, reference).write(path)

    back = read_motion(path)
    apart = dict(zip(motion.names, (back.poses.pos - motion.poses.pos).swapaxes(0, 1), strict=True))
    for name in "hips", "ear.End", "shin1.R.End":
        assert np.abs(apart[name] - [0, 0.1, 0]).max() < 0.012
    assert apart["tail.End"][:, 1].mean() == pytest.approx(0.1 + 0.3 * np.sin(0.5), abs=0.01)


def test_a_motion_that_the_body_cannot_take_is_warned_of(dog):
    motion = animal()
    assert not fit_warnings(*dog)
    turn_bones(motion, motion.poses, {motion.names.index("spine1"): rotations.about(1, [1.0])})
    (warning,) = fit_warnings(creature_of(motion), dog[1])
    assert "cannot take this motion's poses" in warning


def test_a_file_with_other_bones_is_refused(dog):
    with pytest.raises(InputError, match="has no bone thigh1"):
        Creature.of(animal(pairs=1), DETECTED, dog[1])


@pytest.mark.parametrize("offsets", [[[0, 0, 0]], [[0, 0, 0]] * 4, [[0, 0, 0], [0, 1, 0]]])
def test_a_rig_with_no_usable_bones_is_refused(offsets):
    parents = list(range(-1, len(offsets) - 1))
    rest = Poses.from_offsets(parents, np.array(offsets, float))
    motion = SourceMotion("rig", [f"b{n}" for n in parents], parents, rest, rest, 1 / 30)
    with pytest.raises(InputError, match="rig: has no bones that a body can be built from"):
        build_body(creature_of(motion))


def test_a_rig_with_too_many_legs_is_refused():
    with pytest.raises(InputError, match="has 24 legs, and a body can have at most 16"):
        build_body(creature_of(animal(pairs=12, frames=3)))


def test_any_names_become_distinct_names_of_bodies():
    names = ["world", "a", "a", "a 2", "", "x\0<y", "rig_root"]
    assert body_names(replace(animal(), names=names)) == [
        *("world 2", "a", "a 2", "a 2 2", "_", "x__y", "rig_root 2")
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_capsules_own_surface_gives_that_capsule(seed):
    rng = np.random.default_rng(seed)
    ends, radius = rng.normal(size=(2, 3)), rng.uniform(0.1, 0.3)
    points = np.vstack([end + radius * DIRECTIONS for end in ends])
    found = fit_capsules(points, np.zeros((0, 3)), np.zeros(0), False, 0.01)
    assert found.radius == pytest.approx(radius, rel=0.05)
    assert np.sort(found.ends[0], axis=0) == pytest.approx(np.sort(ends, axis=0), abs=0.1 * radius)


def test_the_twist_about_an_axis_is_found_whatever_the_sign_of_a_quaternion():
    rng = np.random.default_rng(0)
    start, axis = rotations.normalize(rng.normal(size=4)), rotations.normalize(rng.normal(size=3))
    angles = rng.uniform(-3, 3, 50)
    quats = rotations.multiply(start, rotations.from_rotvec(np.outer(angles, axis)))
    assert twist(start, quats * rng.choice([-1, 1], (50, 1)), axis) == pytest.approx(angles)


@pytest.mark.slow
def test_a_bone_that_slides_keeps_its_own_animation(tmp_path):
    motion = animal()
    neck = motion.below(motion.names.index("head"))
    motion.poses.pos[:, neck, 2] += 0.05 * np.sin(np.arange(19) / 3)[:, None]
    path = save(motion, tmp_path / "dog.glb")
    motion = read_motion(path)
    character = build_body(creature_of(motion)).character
    clip = import_capture(path, character, ImportOptions(fps=30)).clip
    back = OwnRigFile(path, character, is_reference=True).posed(clip, clip).motion
    assert np.abs(back.poses.pos - motion.poses.pos)[:, neck].max() < 0.005

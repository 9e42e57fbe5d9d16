"""From the capture of a four-legged animal to any model with four legs."""

import itertools
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.contacts import Foot, find_contacts
from handspring.motion.retarget.feet import ankle_path
from handspring.motion.retarget.geometry import Z, arc, axes_to_quat, blur, square_to, unit
from handspring.motion.retarget.options import UP_AXES, ImportOptions
from handspring.motion.retarget.robots.ik import Aims, Marker, Solver
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb, read_ends

_AXES = dict(zip(UP_AXES, np.r_[np.eye(3), -np.eye(3)], strict=True))
_LONGEST_REACH = 0.87  # of a straight leg: the animal's longest stretch becomes this
_TRUNK_SECONDS = 0.03


class Animal(NamedTuple):
    """[F, 4, 3] in the order of `QUADRUPED_FEET`, with Z up."""

    hips: np.ndarray
    feet: np.ndarray

    def repeated(self, laps: int) -> "Animal":
        """One stride over and over, with the mismatch between its ends spread through it."""
        travel = (self.hips[-1] - self.hips[0]).mean(axis=0) * [1, 1, 0]
        shares = np.linspace(0, 1, len(self.hips))[:, None, None]
        closed = [points - shares * (points[-1] - points[0] - travel) for points in self]
        return Animal(
            *(
                np.concatenate([p[:1], *(p[1:] + lap * travel for lap in range(laps))])
                for p in closed
            )
        )


def find_animal(motion: SourceMotion, options: ImportOptions) -> tuple[Animal, dict[str, str]]:
    """The feet are the four ends that stay lowest, and the front pair's fork is the deeper."""
    below = motion.poses.sample().pos
    # Depths are from the first fork, as the root of a game's rig lies on the floor.
    trunk = next((b for b, children in enumerate(motion.children) if len(children) > 1), 0)
    below = np.median(below[:, [trunk]] - below, axis=0)
    leaves = [bone for bone, children in enumerate(motion.children) if not children]

    def fourth_depth(axis: str) -> float:
        return float(sorted([0, 0, 0, 0, *(below[leaves] @ _AXES[axis])])[-4])

    up = options.up_axis or max("yz", key=fourth_depth)
    points = rotations.rotate(arc(_AXES[up], Z), motion.poses.pos)
    depths = below @ _AXES[up]
    if options.bone_map:
        named = read_ends(options.bone_map, motion.names)
        feet = [named[role] for role in QUADRUPED_FEET if role in named]
    else:
        feet = [bone for bone in leaves if depths[bone] > 0.6 * depths[leaves].max()]
        feet = _in_order(motion, sorted(feet, key=lambda bone: -depths[bone])[:4], points)
    if len(set(feet)) < 4:
        raise InputError(
            f"{motion.source}: the character has four legs, but no four feet were found in this "
            "file. Use the capture of an animal, or name its feet with --bone_map."
        )
    twins = [feet[index ^ 1] for index in range(4)]
    hips = [
        next((bone for bone in motion.lineage(foot) if bone not in motion.lineage(twin)), foot)
        for foot, twin in zip(feet, twins, strict=True)
    ]
    report = {"feet": ", ".join(motion.names[bone] for bone in feet), "up axis": up}
    return Animal(points[:, hips], points[:, feet]), report


def _in_order(motion: SourceMotion, feet: list[int], points: np.ndarray) -> list[int]:
    """Nothing, unless the feet make a front pair and a back pair."""

    def fork_depth(pair: tuple[int, int]) -> int:
        return len(motion.lineage(motion.fork(*pair)))

    if len(feet) < 4:
        return []
    front = max(itertools.combinations(feet, 2), key=fork_depth)
    back = tuple(foot for foot in feet if foot not in front)
    left = np.cross(Z, points[:, front].mean(axis=1) - points[:, back].mean(axis=1))
    if len(motion.lineage(front[0])) < fork_depth(front) + 2:  # two toes of one foot
        return []
    pairs = (sorted(p, key=lambda foot: -np.sum(points[:, foot] * left)) for p in (front, back))
    return list(itertools.chain(*pairs))


def onto_quadruped(
    animal: Animal,
    character: Character,
    limbs: dict[str, Limb],
    frame_time: float,
    scale: float | None = None,
) -> np.ndarray:
    """[F, nq] in which each foot lies from its hip as the animal's does, at the robot's scale."""
    legs = [limbs[role] for role in QUADRUPED_FEET]
    scale = scale or scale_for(animal, limbs)
    hips, feet = scale * animal.hips, scale * animal.feet
    floors = np.quantile(feet[..., 2], 0.1, axis=0)  # toes are marked at different heights
    radius = -np.mean([leg.sole[0, 2] for leg in legs])

    ahead = hips[:, :2].mean(axis=1) - hips[:, 2:].mean(axis=1)
    ahead[:, 2] -= np.median(ahead[:, 2])  # a back that slopes is level for this animal
    ahead = unit(blur(ahead, _TRUNK_SECONDS / frame_time))
    # Shoulder blades roll far more than the trunk does, so half of their roll is taken.
    left = unit((hips[:, ::2] - hips[:, 1::2]).sum(axis=1)) + unit(np.cross(Z, ahead))
    left = square_to(blur(left, _TRUNK_SECONDS / frame_time), ahead)
    quat = axes_to_quat(left, np.cross(ahead, left))
    centre = hips.mean(axis=1) + (radius - floors.mean()) * Z

    tops = np.array([leg.top for leg in legs])
    paths = (
        feet - hips + centre[:, None] + rotations.rotate(quat[:, None], tops - tops.mean(axis=0))
    )
    paths[..., 2] = feet[..., 2] - floors + radius
    ball = np.tile(-radius * Z, (len(centre), 1, 1))
    rough = [Foot(path, quat, ball) for path in paths.swapaxes(0, 1)]
    contacts = find_contacts(rough, frame_time)
    targets = [ankle_path(*pair, frame_time) for pair in zip(rough, contacts, strict=True)]

    markers = {"trunk": Marker(1, tops.mean(axis=0), 3, 1.5)}
    markers |= {role: Marker(limb.end, limb.tip, 20) for role, limb in limbs.items()}

    def aim(frame: int) -> Aims:
        aims: Aims = {"trunk": (centre[frame], quat[frame])}
        return aims | {r: (t[frame], None) for r, t in zip(QUADRUPED_FEET, targets, strict=True)}

    solver = Solver(character, legs, markers)
    return solver.follow(aim, np.r_[centre[0], quat[0]], len(centre), frame_time)


def scale_for(animal: Animal, limbs: dict[str, Limb]) -> float:
    straight = np.mean([limb.lengths.sum() for limb in limbs.values()])
    stretch = np.quantile(rotations.length(animal.hips - animal.feet), 0.95)
    return float(_LONGEST_REACH * straight / max(stretch, 1e-9))


def is_one_cycle(animal: Animal) -> bool:
    """Whether the legs end as they began, having taken a stride."""
    legs = animal.feet - animal.hips
    ahead = animal.hips[:, :2].mean(axis=1) - animal.hips[:, 2:].mean(axis=1)
    legs = rotations.turn(legs, -np.arctan2(ahead[:, 1], ahead[:, 0]))
    apart = rotations.length(legs - legs[0]).mean(axis=1)
    steps = rotations.length(np.diff(legs, axis=0)).mean(axis=1)
    return bool(
        len(legs) > 8
        and apart[-1] < 0.25 * apart.max()
        and steps[[0, -1]].min() > 0.3 * steps.mean()
    )

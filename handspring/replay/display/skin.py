"""The user's own mesh for the page, posed as an export has it and put where the simulation is."""

import base64
import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.gltf.skin import outline
from handspring.motion.formats.gltf.surfaces import Surface, surfaces
from handspring.motion.formats.source_motion import Poses
from handspring.motion.retarget.posed import Posed, Rigged
from handspring.replay.display.page import encoded

MOST_TRIANGLES, MOST_BONE_FRAMES = 300_000, 1_000_000
_PICTURE_SIDE, _MOST_PICTURES, _MOST_PIXELS = 1024, 32, 8192**2
_GAMMA = 2.2
_HEADROOM = 0.7  # how far above the centre of mass the camera sees, in sizes of the character


def skin_of(
    rig: Rigged, character: Character, clip: Clip, reference: Clip, with_ghost: bool
) -> dict[str, Any] | None:
    """What the page's script draws, or None if the rig has no mesh. Refuses one that is too big."""
    posed = rig.posed(clip, reference)
    model = posed.motion.model
    if not (model and (parts := surfaces(model.skeleton, MOST_TRIANGLES))):
        return None
    bones = np.unique(np.concatenate([part.skin.bones[np.unique(part.joints)] for part in parts]))
    if len(bones) * len(clip.times) > MOST_BONE_FRAMES:
        raise InputError(
            f"{posed.motion.source}: frames times bones passes the limit of {MOST_BONE_FRAMES:,}."
        )
    tracks = {"poses": _placed(posed, character, clip)}
    # The mesh is raised so that its lowest point is usually as high as the simulated body's.
    body = forward_kinematics(character, clip.qpos)
    bottom, top = _heights(posed, tracks["poses"])
    lift = np.array([0, 0, np.median(body.clearance.min(axis=1) - bottom)])
    if with_ghost:
        tracks["references"] = _placed(rig.posed(reference, reference), character, reference)
    looks = [(part.picture, part.is_cut_out) for part in parts]
    pictures = [*dict.fromkeys(look for look in looks if look[0])][:_MOST_PICTURES]
    addresses = {look: address for look in pictures if (address := _address(*look))}
    numbers = {look: number for number, look in enumerate(addresses)}
    return {
        name: encoded(np.dstack([own.pos + lift, own.quat])[:, bones], "<f4")
        for name, own in tracks.items()
    } | {
        "size": float(np.max(top + lift[2] - body.com[:, 2])) / _HEADROOM,
        "pictures": [*addresses.values()],
        "surfaces": [
            _packed(part, bones, posed.scale) | {"picture": numbers.get(look)}
            for part, look in zip(parts, looks, strict=True)
        ],
    }


def _placed(posed: Posed, character: Character, clip: Clip) -> Poses:
    """The bones at the clip's times, turned and moved across the floor onto the simulated body.

    The file's own world will not do, as a simulation starts at the origin and never runs on the
    spot.
    """
    motion = posed.motion
    at = np.minimum(posed.lead + clip.times / motion.frame_time, len(motion.poses.pos) - 1)
    before, after = (motion.poses.at(frames.astype(int)) for frames in (np.floor(at), np.ceil(at)))
    share = (at % 1)[:, None, None]
    step = rotations.from_rotvec(share * rotations.difference(before.quat, after.quat))
    mixed = before.pos + share * (after.pos - before.pos), rotations.multiply(before.quat, step)
    poses = Poses(*mixed).moved(posed.turn, posed.scale)

    # A rig's first bone need not be where the body's root is, so the others are the better guide.
    pairs = [*posed.bones.items()][len(posed.bones) > 2 :]
    bodies, bones = [character.bodies.index(name) for name, _ in pairs], [b for _, b in pairs]
    wanted = forward_kinematics(character, clip.qpos).joint_pos[:, bodies]
    ours, theirs = (
        (points - points.mean(axis=1, keepdims=True)) @ [1, 1j, 0]
        for points in (poses.pos[:, bones], wanted)
    )
    poses = poses.moved(rotations.about(2, np.angle(np.vdot(ours, theirs))), 1)
    poses.pos[..., :2] += (wanted - poses.pos[:, bones]).mean(axis=1, keepdims=True)[..., :2]
    return poses


def _heights(posed: Posed, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
    """[F] those of the mesh's lowest and highest points, or of the bones' if none has a skin."""
    assert posed.motion.model
    heights = [
        poses.pos[:, bone, 2:]
        + rotations.to_matrix(poses.quat[:, bone])[:, 2] @ points.T * posed.scale
        for bone, points in outline(posed.motion.model.skeleton).items()
    ] or [poses.pos[..., 2]]
    return np.min([h.min(axis=1) for h in heights], 0), np.max([h.max(axis=1) for h in heights], 0)


def _packed(part: Surface, bones: np.ndarray, scale: float) -> dict[str, Any]:
    used, joints = np.unique(part.joints, return_inverse=True)
    return {
        "points": encoded(part.points, "<f4"),
        "normals": encoded(127 * part.normals.clip(-1, 1), "<i1"),
        "uvs": encoded(part.uvs, "<f4"),
        "colors": encoded(255 * part.colors.clip(0, 1) ** (1 / _GAMMA), "<u1"),
        "joints": encoded(joints, "<u2"),
        "weights": encoded(65535 * part.weights, "<u2"),
        "faces": encoded(part.faces, "<u4"),
        "bones": np.searchsorted(bones, part.skin.bones[used]).tolist(),
        "binds": encoded(scale * part.skin.binds[used], "<f4"),
    }


def _address(content: bytes, is_cut_out: bool) -> str:
    """A small copy of a picture, as a data URL. It is empty if the picture cannot be read."""
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        picture = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP"])
        if picture.width * picture.height <= _MOST_PIXELS:
            small = picture.convert("RGBA" if is_cut_out else "RGB")
            small.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            small.save(file := io.BytesIO(), "WEBP", quality=85)
            return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
    return ""

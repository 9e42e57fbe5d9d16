"""Choosing the rig that an exported motion is put on."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.config.effects import report_idle
from handspring.config.options import Options
from handspring.motion.characters.character import Character
from handspring.motion.clips.part import Part
from handspring.motion.formats import is_capture
from handspring.motion.retarget.options import ImportOptions
from handspring.replay.display import page

if TYPE_CHECKING:
    from handspring.motion.retarget.posed import Rigged

SCENE_SUFFIXES = (".glb", ".fbx")
RIG_SUFFIXES = (".bvh", *SCENE_SUFFIXES)
_MESH_SUFFIXES = (*SCENE_SUFFIXES, ".gltf", ".vrm")
_NO_RIG = "none"


def find_rig(
    options: Options,
    character: Character,
    outputs: Collection[Path],
    in_step: bool,
    or_own: bool = False,
    later: bool = False,
    start: float = 0.0,
    part: Part | None = None,
) -> "Rigged | None":
    """The file that `--rig` names, or else with `or_own` any capture file that the clip is.

    Args:
        outputs: The files that will be written. Any fault of the rig's is reported now.
        in_step: Whether the motion follows the clip from its second `start`, at its pace.
        later: Whether other files may be written too, as a program can.
        part: All of the motion that is new, if the rest is the clip's own.
    """
    name, motion, own = options.replay.rig, options.run.motion_file, None
    suffixes = {path.suffix.lower() for path in outputs}
    is_drawn = name in (None, _NO_RIG) or str(name).lower().endswith(_MESH_SUFFIXES)
    kinds = RIG_SUFFIXES + page.SUFFIXES * is_drawn
    rigged = [path for path in outputs if path.suffix.lower() in kinds]
    if name is not None and not (rigged or later):
        report_idle(["rig"], "unless a .bvh, .glb or .fbx is written, or a page with its mesh")
    if options.replay.root_motion and not later and suffixes.isdisjoint(SCENE_SUFFIXES):
        report_idle(["root_motion"], "unless a .glb or .fbx file is written")
    with suppress(InputError):  # it may be a name such as builtin:walk, or a folder
        own = find_file(motion, options.folders) if isinstance(motion, str) else None
    if name == _NO_RIG or (name is None and not (or_own and own and is_capture(own))):
        return None
    from handspring.motion.bodies.back import OwnRigFile  # brings SciPy, which is slow to import
    from handspring.motion.retarget.humanoid import misfit
    from handspring.motion.retarget.rig_file import RigFile

    if name is None and misfit(character) and not character.is_from_rig:
        return None  # a robot's motion stays on its own skeleton
    kind = OwnRigFile if character.is_from_rig else RigFile
    path = find_file(name or motion, options.folders)
    is_own = own is not None and path.samefile(own)
    as_read = replace(options.import_options, start=start)
    source = None
    if own and is_capture(own):
        source = kind(own, character, as_read, in_step, part=part)
    # A bone map is for the clip's own skeleton, if it has one.
    for_rig = ImportOptions(bone_map=None if source else as_read.bone_map)
    rig = source if source and is_own else kind(path, character, for_rig, source=source)
    for output in rigged:
        # The clip's own file has just been read, all but the pictures that a .glb takes in.
        if output.suffix.lower() in SCENE_SUFFIXES or not is_own:
            rig.prepare(output)
    return rig

"""The clips that have a name and no file of the user's: `builtin:walk` and `mocap:backflip`."""

from dataclasses import replace

from handspring.base.errors import InputError, suggest
from handspring.base.files import read_json
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import builtin_humanoid
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.gait import GAITS, generate_gait
from handspring.motion.datasets.mocap import MOCAP, mocap_file
from handspring.motion.formats.deepmimic import clip_document, parse_clip
from handspring.motion.retarget.options import ImportOptions

BUILTIN = "builtin:"
TROT = BUILTIN + "trot"


def is_named(name: str) -> bool:
    return name.lower().startswith((BUILTIN, MOCAP))


def named_clip(name: str, character: Character) -> Clip:
    if name == TROT:
        from handspring.motion.gaits.strides import generate_trot  # brings SciPy, which is slow

        return generate_trot(character, name)
    humanoid = builtin_humanoid()
    if _joint_kinds(character) != _joint_kinds(humanoid):
        return _retargeted(named_clip(name, humanoid), character)
    if name.startswith(MOCAP):
        return parse_clip(read_json(mocap_file(name)), character, name)

    gaits = {BUILTIN + key: gait for key, gait in GAITS.items()}
    if name not in gaits:
        raise InputError(f"{name}: no such clip. {suggest(name, gaits)}")
    document = clip_document(generate_gait(gaits[name], humanoid, name), humanoid)
    return parse_clip(document, character, name)


def _retargeted(clip: Clip, robot: Character) -> Clip:
    from handspring.motion.retarget import importer
    from handspring.motion.retarget.robots import limbs  # only some runs need so much code

    if not set(limbs.BIPED_FEET) <= set(found := limbs.find_limbs(robot)):
        raise InputError(
            f"{clip.name}: named clips are for the humanoid or a robot with two legs, and this "
            f"character has other joints. Name a clip that is made for it, or for four legs {TROT}."
        )
    clip = importer.onto_robot(clip, robot, found, ImportOptions.fps)
    return replace(clip, name=f"{clip.name.partition(':')[2]} (retargeted)")


def _joint_kinds(character: Character) -> list[int]:
    """In the order in which a DeepMimic clip lists them."""
    model = character.model
    return [
        kind for body in character.body_ids for kind in model.jnt_type[model.jnt_bodyid == body]
    ]

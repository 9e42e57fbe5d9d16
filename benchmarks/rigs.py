"""The round trip of capture files with no physics: onto the humanoid, and back onto their own rigs.

    python -m benchmarks.rigs FILE... [--blender PYTHON] [--validator FOLDER]

PYTHON is an interpreter that has Blender's `bpy`. FOLDER is where `npm install gltf-validator` ran.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from handspring.cli import main as handspring
from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.motion.formats.fbx.writer import BLENDER_VARIABLE
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Skeleton
from handspring.motion.formats.source_motion import END, SourceMotion
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rigs.rig import analyse_rig

_LEG_LENGTH = 0.8315  # the humanoid's, which sets the size of a file with no standard unit
_PARTS = {"hips": "hip", "hands": "wrist", "feet": "ankle"}
_VALIDATE = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then(r => console.log(JSON.stringify(r.issues)));
"""


def part_errors(source: Path, result: Path) -> dict[str, float]:
    """The mean distance in metres between the two files' hips, hands and feet."""
    rig = analyse_rig(read_motion(source), _LEG_LENGTH, ImportOptions())
    before, after = rig.motion, read_motion(result)
    # A .glb is in metres with Y up, whatever its source was in.
    moved = analyse_rig(after, _LEG_LENGTH, ImportOptions())
    apart = {
        part: [
            before.poses.moved(rig.turn, rig.metres).pos[:, rig.bones[role]]
            - after.poses.moved(moved.turn, moved.scale * rig.metres / rig.scale).pos[:, bone]
            for role, bone in moved.bones.items()
            if role.endswith(joint)
        ]
        for part, joint in _PARTS.items()
    }
    return {part: float(rotations.length(np.array(own)).mean()) for part, own in apart.items()}


def in_metres(motion: SourceMotion) -> np.ndarray:
    """[F, bones, 3] the joints with Y up, by the units and axes that the file states."""
    if not motion.model:
        return motion.poses.pos
    skeleton = motion.model.skeleton
    above = Skeleton(Nodes(skeleton.document), skeleton.nodes[0]).base
    axes = above.axes @ np.linalg.inv(skeleton.base.axes)
    return (motion.poses.pos - skeleton.base.pos) @ axes.T + above.pos


def blender_error(python: str, path: Path) -> float:
    """The greatest distance between a joint in Blender and here, as a share of the rig's size."""
    motion, seen = read_motion(path), path.with_suffix(".json")
    script = Path(__file__).with_name("blender_peer.py")
    subprocess.run(
        [python, script, path, str(1 / motion.frame_time), seen], check=True, capture_output=True
    )
    # Blender calls a node that has no name Node_7, where it is node_7 here.
    tracks = {
        key.replace("Node_", "node_"): row for key, row in json.loads(seen.read_text()).items()
    }
    # It also renames bones that share a name.
    bones = [motion.names.index(name) for name in tracks if motion.names.count(name) == 1]
    unseen = [name for name in motion.names if name not in tracks and not name.endswith(END)]
    assert len(bones) > len(unseen), f"Blender found no {unseen}"
    theirs = rotations.to_y_up(np.stack([tracks[motion.names[bone]] for bone in bones], axis=1))
    ours = in_metres(motion)[:, bones]
    return float(rotations.length(theirs - ours).max() / np.ptp(ours[0], axis=0).max())


def validator_findings(folder: str, path: Path) -> str:
    done = subprocess.run(
        ["node", "-e", _VALIDATE, path], cwd=folder, capture_output=True, check=True
    )
    issues = json.loads(done.stdout)
    codes = {message["code"] for message in issues["messages"] if message["severity"] < 2}
    return " ".join([f"{issues['numErrors']} errors, {issues['numWarnings']} warnings", *codes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--blender")
    parser.add_argument("--validator")
    arguments = parser.parse_args()
    os.environ[BLENDER_VARIABLE] = arguments.blender or ""
    for source in arguments.files:
        for suffix in (".bvh", ".glb", *[".fbx"] * bool(arguments.blender)):
            with tempfile.TemporaryDirectory() as folder:
                result = Path(folder, f"result{suffix}")
                words = ["motion", "view", source, "--rig", source, "--export", result]
                handspring([*map(str, words), "--seconds", "600"])
                errors = part_errors(source, result)
                cells = [f"{part} {100 * error:.1f} cm" for part, error in errors.items()]
                if arguments.blender:
                    cells.append(f"Blender {blender_error(arguments.blender, result):.1e}")
                if arguments.validator and suffix == ".glb":
                    cells.append(validator_findings(arguments.validator, result))
                print(f"{source.name} to {suffix}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()

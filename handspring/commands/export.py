"""`handspring export`."""

from importlib.util import find_spec
from typing import Annotated

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.commands.options import OnCheckpoint, Output, Reporting, UserPath
from handspring.commands.sim2sim import require_robots_extra
from handspring.config.effects import CLIP_KEYS, report_idle


class ExportOptions(OnCheckpoint, Reporting):
    shares = CLIP_KEYS | {"scene", "scene_file", "motion_file"}
    output: Annotated[UserPath | None, Output(".onnx", ".safetensors")] = None
    """The `.onnx` or `.safetensors` file to write."""
    deploy: UserPath | None = None
    """For a robot: the folder in which to put the files for Unitree's deployment program."""
    clip: str | None = None
    """Which of a run's several clips the folder is for, by its name or its number from 1."""
    force: bool = False
    """Keep the folder even if the robot would not get through its motion with it."""


def export(options: ExportOptions) -> Outcome:
    """Write only the policy: as .onnx, as .safetensors for sharing, or as a robot's folder.

    A folder is first judged as `sim2sim` judges it, and is not written if the robot falls.
    """
    from handspring.storage.checkpoint import SUFFIX, policy_only, team_of, write_checkpoint
    from handspring.storage.folder import open_checkpoint

    if not (options.output or options.deploy):
        raise InputError("Say what to write, with -o FILE or --deploy DIR.")
    if not options.deploy:
        report_idle([key for key in ("clip", "force") if getattr(options, key)], "without --deploy")
    tree, outcome = open_checkpoint(options.checkpoint), Outcome()
    if options.deploy:
        require_robots_extra()
        from handspring.deploy.export.robot_folder import write_deployment

        own = team_of(tree, None, options.checkpoint)
        outcome = write_deployment(own, options.deploy, options.shared, options.clip, options.force)
    if options.output:
        with writing(options.output, "-o") as draft:
            if draft.suffix == SUFFIX:
                write_checkpoint(policy_only(tree), draft)
            elif find_spec("onnx"):
                from handspring.deploy.export.writer import write_onnx

                write_onnx(team_of(tree, None, options.checkpoint), draft, options.shared)
            else:
                raise InputError(
                    "ONNX needs the onnx extra. In the checkout: pip install '.[onnx]'"
                )
    return outcome

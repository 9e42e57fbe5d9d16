"""`handspring sim2sim`."""

from importlib.util import find_spec
from typing import Annotated

import numpy as np
from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.commands.options import Output, Reporting, UserPath
from handspring.config.effects import CLIP_KEYS, report_idle
from handspring.config.options import Seed

_Friction = Annotated[float, Field(ge=0.01, le=10)]
_Speed = Annotated[float, Field(ge=-20, le=20)]


def require_robots_extra() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "yaml"))):
        raise InputError("This needs the robots extra. In the checkout: pip install '.[robots]'")


class Sim2SimOptions(Reporting):
    positional = "folder"
    shares = CLIP_KEYS - {"character_files"}
    folder: UserPath
    """The folder that holds `policy.onnx` and `deploy.yaml`."""
    character_files: str
    """The robot's MuJoCo model."""
    motion_file: str | None = None
    """The motion to follow, for a folder that holds none. It gets a lead-in and a lead-out, as in
    training. For any other folder it must be the folder's own."""
    robot_file: str | None = None
    """A robot file whose `SpeedLimit`s the motors obey, in place of any that the folder states."""
    stick_ranges: tuple[_Speed, _Speed, _Speed, _Speed, _Speed, _Speed] | None = None
    """For a joystick policy: the least and the greatest speed ahead, speed to the left and rate of
    turning that its script asks for. Without it, they are the folder's own ranges."""
    seconds: float | None = Field(None, ge=0.1, le=3600)
    """How long to run. Without it, that is the whole motion, or 20 s of a gait or a joystick."""
    runs: int = Field(1, ge=1, le=4096)
    """How many runs to make, each with its own disturbances."""
    delay: float = Field(0, ge=0, le=1)
    """The seconds that each target takes to reach the motors, such as 0.02."""
    noise: bool = False
    """Add noise to the sensors."""
    friction: tuple[_Friction, _Friction] | None = None
    """Draw each run's friction from between these two values."""
    push: float = Field(0, ge=0, le=10)
    """Every 1 to 3 seconds, add this many m/s to the robot in a random direction."""
    seed: Seed = 0
    """The seed of the disturbances and of the joystick's script."""
    threads: int = Field(0, ge=0, le=1024)
    """How many runs are simulated at once. 0 means one for each core. The figures are the same."""
    export: Annotated[UserPath | None, Output(".npz")] = None
    """Write the run that ended soonest to this `.npz` clip, for `handspring motion view`."""


def sim2sim(options: Sim2SimOptions) -> Outcome:
    """Run a robot's deployment folder as Unitree's program would, on its model in plain MuJoCo.

    It shares no simulation with training, so it tests the very files that the robot
    would get. The robot starts from a stand. It exits with status 3 if the robot falls in any run.
    """
    require_robots_extra()
    from handspring.deploy.sim2sim.folder import Deployment, Motor
    from handspring.deploy.sim2sim.judge import Disturbances, Judge
    from handspring.deploy.sim2sim.wiring import wire
    from handspring.deploy.sim2sim.world import World
    from handspring.factories.entities import named_clips
    from handspring.motion.characters.robot import read_robot
    from handspring.motion.formats.npz_clip import write_npz_clip
    from handspring.motion.loading import load_character

    deployment, shared = Deployment(options.folder), options.shared
    stated = deployment.settings.motors
    limits = {name: motor.torque_limit for name, motor in stated.items() if motor.torque_limit}
    character = load_character(options.character_files, shared.folders, limits)
    if not character.physics or len(character.hinges) < len(character.joints):
        raise InputError(
            f"--character_files {options.character_files}: name the MJCF or URDF model of a "
            "robot, whose joints are all hinges."
        )
    clip = None
    if options.motion_file:
        clips = named_clips(shared.changed(motion_file=options.motion_file), character)
        if len(clips) != 1:
            raise InputError(
                f"--motion_file {options.motion_file}: holds {len(clips)} clips. Name one."
            )
        clip = clips[0]
    else:
        report_idle(shared.typed - {"data_root"}, "without --motion_file")
    if options.robot_file:
        robot = read_robot(find_file(options.robot_file, shared.folders), character)
        for name, keys in robot.joints.items():
            stated.setdefault(name, Motor()).speed_limit = keys.get("speed_limit")
    if clip and deployment.plays_motion and not deployment.motion_path(may_choose=True):
        from handspring.factories.stands import stand_to_stand

        servos = wire(deployment, character).actuators(deployment, character)
        clip = stand_to_stand(clip, character, servos)
    ranges = options.stick_ranges and np.reshape(options.stick_ranges, (3, 2)).T
    if options.stick_ranges and (clip or not deployment.is_steered):
        report_idle(["stick_ranges"], "where a motion is followed")
    world = World(character, find_file(options.character_files, shared.folders), options.threads)
    friction = options.friction and (min(options.friction), max(options.friction))
    disturbances = Disturbances(options.delay, options.noise, friction, options.push)
    judge = Judge(deployment, world, clip, options.seconds, ranges)
    figures, fall, worst, motors = judge.verdict(options.runs, options.seed, disturbances)
    if options.export:
        with writing(options.export, "--export") as draft:
            write_npz_clip(worst, character, draft)
    look = "" if options.export else " To see the fall, add --export run.npz."
    failure = fall and f"{fall} Train the policy further before it is run.{look}"
    return Outcome(figures | {"motors": motors}, failure)

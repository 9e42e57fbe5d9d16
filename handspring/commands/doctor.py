"""`handspring doctor`: tries each part of the installation."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from handspring.base.outcome import Outcome
from handspring.commands.options import CommandOptions
from handspring.config.options import options_from
from handspring.solvers.communicator import mpi_library, usable_cores

_JOIN = "from handspring.solvers.communicator import join; c = join(); assert c.sum(1) == 2"


def _physics() -> str:
    from handspring.gym_scenes import make_single

    env = make_single(options_from(scene="imitate"), None)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    return f"MuJoCo {version('mujoco')} steps the humanoid"


def _learning() -> str:
    from handspring.solvers.runtime import start_tensorflow

    gpus = start_tensorflow("gpu")
    import handspring.nets.heads  # noqa: F401 - brings in Keras and TensorFlow Probability

    return f"TensorFlow {version('tensorflow')}, Keras {version('keras')}, {len(gpus)} GPU(s)"


def _mpi() -> str:
    library, first = mpi_library(), shutil.which("mpiexec")
    beside = shutil.which("mpiexec", path=Path(sys.executable).parent)
    launchers = list(dict.fromkeys(filter(None, [beside, first, shutil.which("mpiexec.openmpi")])))
    if not (library and launchers):
        raise RuntimeError('no MPI, so training uses one process. Run pip install ".[mpi]"')
    for launcher in launchers:
        command = [launcher, "-n", "2", sys.executable, "-c", _JOIN]
        if not subprocess.run(command, capture_output=True, timeout=60, check=False).returncode:
            other = f"; beware that plain mpiexec is {first}" if first and first != launcher else ""
            return f"{launcher} runs 2 ranks with {library}{other}"
    raise RuntimeError(f"{' and '.join(launchers)} could not start a 2-rank job with {library}")


def _video() -> str:
    from handspring.replay.display.video import open_gl

    open_gl().free()
    return "OpenGL renders with no window"


def _window() -> str:
    from handspring.replay.display.video import has_display

    if not has_display():
        raise RuntimeError("no display; replay with --video or --html")
    return "there is a display"


def _mocap() -> str:
    from handspring.base.cache import cache_folder
    from handspring.motion.datasets.mocap import mocap_files, mocap_names

    here, total = len(mocap_files()), len(mocap_names())
    rest = f"; the others are downloaded to {cache_folder()} on first use" * (here < total)
    return f"{here} of {total} clips are on this machine{rest}"


def doctor(options: CommandOptions) -> Outcome:
    """Check that physics, learning, MPI and video work on this machine."""
    python, cores = sys.version.split()[0], len(usable_cores())
    lines, failure = [f"Handspring {version('handspring')}, Python {python}, {cores} core(s)"], None
    for check in (_physics, _learning, _mpi, _video, _window, _mocap):
        name, required = check.__name__.lstrip("_"), check in (_physics, _learning)
        try:
            lines.append(f"ok       {name:<9} {check()}")
        except Exception as error:  # any failure is this command's answer
            lines.append(f"{'FAILED' if required else 'missing':<8} {name:<9} {error}")
            failure = "Training cannot run on this machine." if required else failure
    return Outcome(failure=failure, text="\n".join(lines), failure_status=1)

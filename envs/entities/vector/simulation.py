"""Many copies of one character on a flat floor, stepped by compiled code in place of MuJoCo."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import mujoco
import numpy as np

from handspring.envs.entities.physics import Entities, build_model
from handspring.envs.entities.simulation import BLOW_UP_SPEED, CharacterEntity, Simulation
from handspring.envs.entities.vector.lanes import WIDTH, Memory, compile_kernel
from handspring.envs.entities.vector.shapes import floor_spheres
from handspring.envs.entities.vector.stepping import record_readings, record_steps
from handspring.envs.entities.vector.touching import touching_pairs
from handspring.envs.entities.vector.tree import BALL

_VARIED = ("body_mass", "body_inertia", "body_ipos", "dof_armature", "dof_frictionloss")
_MOST_SPHERES = 128  # each adds to the time that compiling takes
_READINGS = ("com", "centres", "velocities", "offsets", "com_vel", "touching")


def obstacle(entities: Entities, model: mujoco.MjModel) -> str | None:
    """What the scene has that only MuJoCo can simulate, if anything."""
    balls = model.jnt_type == BALL
    resisted = model.jnt_limited + model.jnt_stiffness + model.dof_frictionloss[model.jnt_dofadr]
    found = {
        "ball joints with stops, springs or friction": resisted[balls].any(),
        "props or a second character": entities.props or len(entities.characters) > 1,
        "terrain": entities.ground.terrain,
        "tendons or equality constraints": model.ntendon or model.neq,
        "gravity compensation": model.body_gravcomp.any(),
    }
    reason = next((reason for reason, present in found.items() if present), None)
    if not reason and len(floor_spheres(model)) > _MOST_SPHERES:
        return f"more than {_MOST_SPHERES} points that can touch the floor"
    return reason


class Copies:
    """The part of MuJoCo's `Batch` that scenes use."""

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self._model, self.fields = model, dict[str, np.ndarray]()
        self.state = np.zeros((count, 2 * (model.nq + model.nv) - 7))
        ends = np.cumsum([model.nq, model.nv, model.nv])
        self.qpos, self.qvel, self.qacc, self.ctrl = np.split(self.state, ends, axis=1)
        self.qpos[:] = model.qpos0
        self.changed: set[str] = set()

    def expand(self, name: str) -> np.ndarray:
        """[count, ...] a field of the model, for writing a value of its own to each copy."""
        if name not in self.fields:
            self.fields[name] = np.repeat(getattr(self._model, name)[None], len(self.state), 0)
        self.changed.add(name)
        return self.fields[name]


class VectorSimulation(Simulation):
    """Solves MuJoCo's equations in single precision. See `shapes` for how collisions differ."""

    def _begin(self, threads: int) -> Any:
        model, copies = self.model, Copies(self.model, self.count)
        self._spheres, joints, bodies = floor_spheres(model), model.njnt - 1, model.nbody - 1
        shapes = {name: getattr(model, name).shape for name in _VARIED}
        shapes |= {"qpos": (model.nq,), "qvel": (model.nv,), "qacc": (model.nv,)}
        shapes |= dict.fromkeys(("stiffness", "damping", "speed_limit"), (joints,))
        shapes |= {"targets": (self.substeps, model.nq - 7), "friction": (len(self._spheres),)}
        shapes |= dict.fromkeys(("centres", "velocities", "offsets"), (bodies, 3))
        shapes |= {"com": (3,), "com_vel": (3,), "touching": (bodies,), "step": (1,)}
        shapes |= {"overlap": (1,)}
        self._memory = memory = Memory(shapes, self.count)
        order = [model.body(name).id for name in self._entities.main.character.bodies]
        readings = partial(record_readings, model=model, spheres=self._spheres, order=order)
        self._take_readings = compile_kernel(readings, memory)
        self._few = Memory(shapes, self.count)
        self.halve_steps(0)

        copies.changed |= set(_VARIED)
        constants = {
            "stiffness": model.actuator_gainprm[:, 0],
            "damping": -model.actuator_biasprm[:, 2],
            "speed_limit": self._speed_limits,
            "friction": np.array([sphere.friction for sphere in self._spheres]),
        }
        for name, values in constants.items():
            memory[name] = np.tile(values, (self.count, 1))
        return copies

    @cached_property
    def _take_steps(self) -> Callable[[np.ndarray], None]:
        """Compiled when it is first needed, as many scenes never take a step."""
        whole = build_model(self._entities, self.substeps)
        shapes = self._spheres, touching_pairs(whole, self._entities.main)
        return compile_kernel(
            lambda kernel: record_steps(kernel, self.model, *shapes, self.substeps), self._memory
        )

    def in_mujoco(self) -> Simulation:
        """The same copies in the same states, with none of their own changes to the model."""
        other = Simulation(self._entities, self.model, self.count, self.substeps)
        for name in ("qpos", "qvel", "ctrl"):
            getattr(other.batch, name)[:] = getattr(self.batch, name)
        other.refresh()
        return other

    def overlap(self) -> np.ndarray:
        return self._memory["overlap"][:, 0]

    def set_gains(self, ids: np.ndarray, servos: np.ndarray, gains: np.ndarray) -> None:
        self._memory.set_rows("stiffness", ids, gains[..., 0])
        self._memory.set_rows("damping", ids, gains[..., 1])

    def set_friction(self, ids: np.ndarray, friction: np.ndarray) -> None:
        self._memory.set_rows("friction", ids, np.outer(friction, np.ones(len(self._spheres))))

    def halve_steps(self, halved: int) -> None:
        """Whole blocks of copies do, so it may be a few more than `halved`."""
        self._halved_blocks = -(-halved // WIDTH)
        shares = np.where(np.arange(self.count) < self._halved_blocks * WIDTH, 0.5, 1)
        self._memory["step"] = self.model.opt.timestep * shares

    def clear(self, ids: np.ndarray) -> None:
        self.batch.state[ids] = 0
        self.batch.qpos[ids] = self.model.qpos0

    def update_constants(self, ids: np.ndarray) -> None:
        self.refresh(ids)

    def _advance(self, targets: np.ndarray) -> np.ndarray:
        batch, memory = self.batch, self._memory
        self._upload()
        memory["qacc"], batch.ctrl[:] = batch.qacc, targets[-1]
        targets = targets.swapaxes(0, 1).repeat(self.substeps // len(targets), axis=1)
        memory["targets"] = targets
        self._take_steps(memory.blocks[self._halved_blocks :])
        if self._halved_blocks:
            for memory["targets"] in np.split(targets.repeat(2, axis=1), 2, axis=1):
                self._take_steps(memory.blocks[: self._halved_blocks])
        place = batch.qpos[:, :2].copy()
        batch.qpos[:], batch.qvel[:], batch.qacc[:] = memory["qpos"], memory["qvel"], memory["qacc"]
        batch.qpos[:, :2] += place
        blown = ~(np.abs(batch.qvel).max(axis=1) < BLOW_UP_SPEED)
        if blown.any():
            self.clear(np.flatnonzero(blown))
            self._upload()
        self._take_readings(memory.blocks)
        return blown

    def _upload(self) -> None:
        """Each copy starts from X and Y of 0, where single precision is finest."""
        batch, memory = self.batch, self._memory
        self._upload_model()
        memory["qpos"], memory["qvel"] = batch.qpos * (np.arange(self.model.nq) > 1), batch.qvel

    def _upload_model(self) -> None:
        for name in list(self.batch.changed):
            if name not in _VARIED:
                raise ValueError(
                    f"{name} can differ between copies only with --vector_physics false."
                )
            self._memory[name] = self.batch.expand(name)
        self.batch.changed.clear()

    def _forward(self, ids: np.ndarray | None) -> None:
        if ids is None:
            self._upload()
            self._take_readings(self._memory.blocks)
            return
        # These few are packed side by side, so that no time goes on the others in their blocks.
        self._upload_model()
        places = np.arange(len(ids))
        self._few.set_rows("qpos", places, self.batch.qpos[ids])
        self._few.set_rows("qvel", places, self.batch.qvel[ids])
        for name in ("body_mass", "body_ipos"):
            self._few.set_rows(name, places, self.batch.fields[name][ids])
        self._take_readings(self._few.blocks[: -(-len(ids) // WIDTH)])

    def measure(self, entity: CharacterEntity, ids: np.ndarray | None) -> list[np.ndarray]:
        com, centres, *others, touching = (
            self._memory[name] if ids is None else self._few.rows(name, np.arange(len(ids)))
            for name in _READINGS
        )
        root = self.batch.qpos[slice(None) if ids is None else ids, :3]
        return [com + root, centres + root[:, None], *others, touching > 0]

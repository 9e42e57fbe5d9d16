"""Tiny Gymnasium environments, loaded as `tests/toy_envs.py:Name`."""

import os
import signal
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

import handspring


class Echo(gymnasium.Env):
    """Act as the observation says. A policy that ignores it scores about -3.3 an episode."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.cue = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.cue

    def reward(self, action):
        return -float((action[0] - self.cue[0]) ** 2)

    def step(self, action):
        reward = self.reward(action)
        self.steps += 1
        return self.draw(), reward, False, self.steps == 10, {}


class Choice(Echo):
    """Name the sign of the observation, as 5 or 6. Guessing scores 5."""

    action_space = spaces.Discrete(2, start=5)

    def reward(self, action):
        return float(action == 5 + (self.cue[0] > 0))


class Goal(Echo):
    """The cue is the goal."""

    observation_space = spaces.Dict(
        dict.fromkeys(["observation", "achieved_goal", "desired_goal"], Echo.action_space)
    )

    def draw(self):
        nothing = np.zeros(1, np.float32)
        return {"observation": nothing, "achieved_goal": nothing, "desired_goal": super().draw()}

    def step(self, action):
        *results, _ = super().step(action)
        return *results, {"is_success": results[1] > -0.1}


class TimeLimited(Echo):
    """One state, a reward of 1, and a time limit of 2 steps."""

    def draw(self):
        return np.zeros(1, np.float32)

    def step(self, action):
        self.steps += 1
        return self.draw(), 1.0, False, self.steps == 2, {}


class Terminating(TimeLimited):
    def step(self, action):
        return self.draw(), 1.0, True, False, {}


class Unseeded(Echo):
    def draw(self):
        self.cue = np.random.default_rng().uniform(-1, 1, 1).astype(np.float32)
        return self.cue


class Pixels(Echo):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def draw(self):
        return np.full((8, 8, 3), 127 * (1 + super().draw()), np.uint8)


class Buttons(Echo):
    action_space = spaces.MultiBinary(3)

    def reward(self, action):
        assert action in self.action_space
        return float(action.sum())


class Faulty(Echo):
    """On rank 1, while the file that FAULT_FILE names exists, does as that file says."""

    def reward(self, action):
        path = Path(os.environ["FAULT_FILE"])
        rank = os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK")
        if rank == "1" and path.exists():
            fault = path.read_text()
            if fault == "raise":
                raise ZeroDivisionError("the fault under test")
            if fault == "exit":
                sys.exit(0)
            path.unlink()
            os.kill(os.getpid(), getattr(signal, fault))
        return super().reward(action)


class Target(TimeLimited):
    """One step, which pays -(action - 2)^2. Actions have no bounds, so they keep their units."""

    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def step(self, action):
        return self.draw(), -float((action[0] - 2) ** 2), True, False, {}


class Staggered(TimeLimited):
    """Observes its step count, and ends after a random 1 to 9."""

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.length = self.np_random.integers(1, 10)
        return start

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), 1.0, bool(self.steps == self.length), False, {}


class Crouch(handspring.Task):
    """The task of the first release's manual, unchanged."""

    goal_size = 1

    def __init__(self, scene):
        super().__init__(scene)
        self.height = np.zeros(scene.num_envs)

    def reset(self, ids):
        self.height[ids] = self.scene.np_random.uniform(0.65, 0.85, len(ids))

    def goal(self):
        return self.height[:, None]

    def reward(self):
        return np.exp(-100 * (self.scene.root_pos[:, 2] - self.height) ** 2)

    def markers(self, index):
        x, y, _ = self.scene.root_pos[index]
        return [handspring.Marker(np.array([x, y, self.height[index]]), radius=0.12)]


class Lamp(Echo):
    """Name the side on which the lamp is lit, or the other side if `flip` is 1."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (2, 6, 8), np.uint8),
        depth=spaces.Box(0, 1, (5, 5, 1)),
        flip=spaces.Discrete(2, start=3),
        speed=spaces.Box(-1, 1, (2,)),
    )
    action_space = spaces.MultiDiscrete([2, 3], start=[1, -1])

    def draw(self):
        self.side, self.flip = self.np_random.integers(2, size=2)
        camera = self.np_random.integers(30, size=(2, 6, 8), dtype=np.uint8)
        camera[:, :, 7 * self.side] = 255
        depth, speed = (self.np_random.random(s, np.float32) for s in ((5, 5, 1), 2))
        return {"camera": camera, "depth": depth, "flip": 3 + self.flip, "speed": speed}

    def reward(self, action):
        assert action in self.action_space
        return float(action[0] - 1 == self.side ^ self.flip)

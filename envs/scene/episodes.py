"""When an episode ends: its time limit, and what counts as a fall."""

import numpy as np

from handspring.envs.entities.character import TOUCHING
from handspring.envs.scene.config import SceneConfig
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.datasets.dataset import MIRRORED


def draw_time_limits(
    config: SceneConfig, samples: int, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Seconds. Limits anneal as in DeepMimic, by the fourth power of progress."""
    start_min = config.time_lim_min or config.time_lim_max
    start = np.array([start_min, config.time_lim_max, config.time_lim_exp])
    end = np.array(
        [
            config.time_end_lim_min or start_min,
            config.time_end_lim_max or config.time_lim_max,
            config.time_end_lim_exp or config.time_lim_exp,
        ]
    )
    progress = min(samples / config.anneal_samples, 1) if config.anneal_samples > 0 else 0
    shortest, longest, mean_extra = start + (end - start) * progress**4
    if config.timer_type == "exp":
        return np.minimum(shortest + rng.exponential(mean_extra, count), longest)
    return shortest + (longest - shortest) * rng.random(count)


def getup_clips(config: SceneConfig, library: MotionLibrary) -> list[int]:
    """Those that `--getup_motion_ids` lists, and their mirrored copies."""
    listed, names = config.getup_motion_ids, library.names
    copies = {names[index] + MIRRORED for index in listed if 0 <= index < len(names)}
    return [*listed, *(index for index, name in enumerate(names) if name in copies)]


def grounded_bodies(config: SceneConfig, library: MotionLibrary) -> np.ndarray:
    """[bodies] those that the clips, get-up clips aside, put on the floor."""
    upright = np.setdiff1d(np.arange(len(library.clips)), getup_clips(config, library))
    return library.clearance[upright].min(axis=0, initial=np.inf) < TOUCHING


def fall_bodies(config: SceneConfig, library: MotionLibrary) -> np.ndarray:
    """[bodies] those whose touching the floor is a fall."""
    falls = np.zeros(len(library.character.bodies), dtype=bool)
    if not config.enable_char_contact_fall:
        return falls
    if config.fall_contact_bodies is None:
        return ~grounded_bodies(config, library)
    falls[library.character.find_bodies(config.fall_contact_bodies, "fall_contact_bodies")] = True
    return falls

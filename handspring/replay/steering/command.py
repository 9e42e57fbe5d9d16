"""From the flags of `handspring steer` to a window, files or a score."""

from dataclasses import replace

import threadpoolctl

from handspring.base.files import find_file
from handspring.config.options import MAX_REPLAY_SECONDS, Options
from handspring.evaluation.trained import open_trained
from handspring.replay.command import DEFAULT_SECONDS, play, reserve_outputs
from handspring.replay.players import record
from handspring.replay.steering.player import SteeredPlayer
from handspring.replay.steering.script import random_script, read_script

RANDOM = "random"
_AFTER_LAST_ORDER = 3.0


def steer(policy: str, path: str | None, options: Options, scored: bool) -> dict[str, float]:
    """`path` names a script. Files and a score have no keyboard, so theirs may be random."""
    replay, seed = options.replay, options.run.seed
    reserve_outputs(replay)
    writes = bool(replay.html or replay.video or replay.export)
    script, seconds = None, replay.seconds
    if path and path.lower() != RANDOM:
        script = read_script(find_file(path, options.folders))
        seconds = seconds or min(script.times[-1] + _AFTER_LAST_ORDER, MAX_REPLAY_SECONDS)
    elif path or writes or scored:
        script = random_script(MAX_REPLAY_SECONDS, seed)
    player = SteeredPlayer(open_trained(policy, options), seed, script)
    with threadpoolctl.threadpool_limits(1):
        if scored and not writes:
            record(player, seconds or DEFAULT_SECONDS)
        else:
            play(player, replace(options, replay=replay.model_copy(update={"seconds": seconds})))
    return player.report()

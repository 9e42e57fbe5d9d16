"""Opening a checkpoint for a command, with a warning about flags that its environment ignores."""

from handspring.config.effects import Keys, report_scene_keys
from handspring.config.options import Options
from handspring.evaluation.trained import Trained, open_trained
from handspring.factories.gym import GymFactory


def open_for(used: Keys, name: str, options: Options) -> Trained:
    """`used` holds the command's own keys, as it has reported any others already."""
    trained = open_trained(name, options)
    if isinstance(trained.factory, GymFactory):
        report_scene_keys(options, used)
    return trained

"""What a new run says about settings that will not do what their author may expect."""

from handspring.agents.configs.base import AgentConfig
from handspring.base.errors import log
from handspring.config.options import Options
from handspring.factories.choosing import EnvFactory
from handspring.factories.scene import SceneFactory

_NO_EFFECT = ("num_update_substeps", "num_sim_substeps", "world_scale", "enable_char_soft_contact")
_RECIPES = {
    "imitate": "tracking",
    "imitate_amp": "amp",
    "heading_amp_getup": "getup",
    "target_amp": "target",
    "strike_amp": "strike",
    "dribble_amp": "dribble",
}


def report_notices(options: Options, agent: AgentConfig, factory: EnvFactory) -> None:
    idle = [f"--{key}" for key in _NO_EFFECT if key in options.bullet.model_fields_set]
    idle += [
        str(type(agent).model_fields[key].alias)
        for key in agent.ignored
        if key in agent.model_fields_set
    ]
    if idle:
        log.info(f"No effect in Handspring: {', '.join(idle)}. See docs/deepmimic.md.")
    if isinstance(factory, SceneFactory) and agent.has_deepmimic_defaults:
        recipe = _RECIPES.get(factory.config.scene, "heading")
        log.info(f"DeepMimic's settings take hours; args/{recipe}.txt learns this in minutes.")
    if isinstance(factory, SceneFactory) and (simplified := factory.simplifications()):
        log.info(simplified)
    for warning in factory.warnings():
        log.warning(warning)

"""The one description of a scene. Flags, presets, scene files and tasks all compile to it."""

from dataclasses import dataclass, field

from handspring.envs.entities.physics import Entities
from handspring.envs.scene.demonstrating import Guide
from handspring.envs.scene.learned import Learned, Role
from handspring.envs.scene.scene_file import Listing, SceneEntries, check_terms
from handspring.envs.tasks.configs import SceneKeys
from handspring.motion.characters.controller import Sensing


@dataclass(frozen=True)
class SceneSpec:
    """It holds no user's code, only its name, so it can be stored and sent to other ranks."""

    entities: Entities
    terms: Listing
    """Every term, each built-in one with all its keys. No preset is needed to build the scene."""
    config: SceneKeys
    """The flags, of which a scene reads only those that shape its physics and episodes."""
    follows_clip: bool
    """Whether the aim is the clip itself, so that evaluation measures pose error."""
    compares: bool
    """Whether the discriminator sees differences from the reference, and not steps."""
    sensing: Sensing
    edits: Listing = field(default_factory=dict)
    """What the scene file changed. This and `sensing` serve to compile it for another preset."""
    learned: dict[Role, Learned] = field(default_factory=dict)
    guide: Guide | None = None
    """What the scene demonstrates, in place of the clips' own poses. It is not stored."""

    def entries(self) -> SceneEntries:
        """This runs the files of any terms that are the user's own."""
        return check_terms(self.terms, self.config.scene_file or self.config.scene)

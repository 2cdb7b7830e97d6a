"""The settings of a run's folder, and of the run that it starts from."""

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import AUTO_FLAG, one_of
from dreamer.config.schema import When

WITH_SOURCE = When("--init_from", lambda config: bool(config.init_from))


class FolderSettings(Settings):
    """Run folder"""

    logdir: str = setting(
        "", "the run's folder; by default under logdir/, named by task, presets, flags and seed", operational=True
    )
    label: str = setting("", "what reports call this run; by default its presets and flags", operational=True)
    allow_changes: bool = setting(False, "resume although settings that affect learning differ", operational=True)
    presets: tuple[str, ...] = setting((), "the built-in presets that began the run", operational=True, hidden=True)
    has_images: str = setting(
        "auto", "whether the presets' `for images:` blocks apply; auto looks at the task", AUTO_FLAG, operational=True
    )
    init_from: str = setting("", "a run folder whose weights this run starts from")
    init_parts: str = setting(
        "world_model", "which weights init_from gives", one_of("world_model", "agent"), when=WITH_SOURCE
    )
    freeze: tuple[str, ...] = setting((), "parts of init_from that stay fixed, such as world_model.encoder")

    def check(self, config: Config) -> None:
        if self.freeze and not self.init_from:
            raise UserError("freeze needs init_from: frozen parts would keep their random weights.")

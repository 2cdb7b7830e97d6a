"""Gathers the settings that each part declares, and turns presets and flags into a run's config."""

from dreamer.settings.groups import affects_learning
from dreamer.settings.loading import load_config, preset_config, restore_config

__all__ = ["affects_learning", "load_config", "preset_config", "restore_config"]

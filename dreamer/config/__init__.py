"""How settings are declared, read from presets and flags, and checked. Each part declares its own."""

from dreamer.config.schema import Settings, setting
from dreamer.config.values import Config

__all__ = ["Config", "Settings", "setting"]

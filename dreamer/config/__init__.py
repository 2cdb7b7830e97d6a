"""How settings are declared, read from presets and flags, and checked. It knows no setting itself."""

from dreamer.config.schema import Settings, setting
from dreamer.config.values import Config

__all__ = ["Config", "Settings", "setting"]

"""Presets and flags, turned into one immutable, validated config."""

from dreamer.config.presets import load_config
from dreamer.config.values import Config

__all__ = ["Config", "load_config"]

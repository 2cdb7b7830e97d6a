"""DreamerV2 world models with behaviour learners that swap by one preset. See docs/api.md."""

from dreamer.api import load_agent, train_agent
from dreamer.config import Config, Settings, setting
from dreamer.errors import Interrupted, UserError
from dreamer.settings import load_config
from dreamer.trained import Prediction, State, TrainedAgent

__all__ = [
    "Config",
    "Interrupted",
    "Prediction",
    "Settings",
    "State",
    "TrainedAgent",
    "UserError",
    "load_agent",
    "load_config",
    "setting",
    "train_agent",
]

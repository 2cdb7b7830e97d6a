"""DreamerV2 world models with behaviour learners that swap by one preset. See docs/api.md."""

from dreamer.api import load_agent, train_agent
from dreamer.config import Config, load_config
from dreamer.errors import Interrupted, UserError
from dreamer.trained import Prediction, State, TrainedAgent

__all__ = [
    "Config",
    "Interrupted",
    "Prediction",
    "State",
    "TrainedAgent",
    "UserError",
    "load_agent",
    "load_config",
    "train_agent",
]

from .api import load_agent, train_agent
from .config import Config, Settings, setting
from .errors import Interrupted, UserError
from .settings import load_config
from .trained import Prediction, State, TrainedAgent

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

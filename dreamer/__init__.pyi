from .api.trained import Forecast, Inference, Prediction, State, TrainedAgent
from .api.training import load_agent, train_agent
from .common.callbacks import Callback
from .common.errors import Interrupted, UserError
from .config import Config, Settings, setting
from .config.loading import load_config
from .data.dataset import Dataset
from .replay.stored_episodes import load_episodes

__all__ = [
    "Callback",
    "Config",
    "Dataset",
    "Forecast",
    "Inference",
    "Interrupted",
    "Prediction",
    "Settings",
    "State",
    "TrainedAgent",
    "UserError",
    "load_agent",
    "load_config",
    "load_episodes",
    "setting",
    "train_agent",
]

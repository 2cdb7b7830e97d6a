from .base import Behavior, Mode, Setup
from .returns import lambda_returns, n_step_returns

__all__ = ["Behavior", "Mode", "Setup", "lambda_returns", "n_step_returns"]

"""Behaviour learners, one to a file. None knows whether its experience is real or imagined."""

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import lambda_returns, n_step_returns

__all__ = ["Behavior", "Mode", "Setup", "lambda_returns", "n_step_returns"]

"""Ways of acting. Each chooses real actions on top of any learner, and has no weights."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that settings.py can be read without TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

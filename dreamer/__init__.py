"""DreamerV2 world models with behaviour learners that swap by one preset. See docs/api.md."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that a command can answer Ctrl-C from its start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Pictures of hierarchies and of fitted classifiers, in scikit-learn's manner."""

from importlib.util import find_spec
from typing import Any

import lazy_loader

# The displays load on first use, so `from hypclf import *` needs no matplotlib.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and find_spec("matplotlib") is None:
        raise ImportError(
            f"{name} needs matplotlib, hypclf's `plot` extra. Install it with "
            "`pip install matplotlib`."
        )
    return _load(name)

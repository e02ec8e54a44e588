"""Classify text into many confusable labels, inside scikit-learn."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so
# that torch loads only for the code that needs it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

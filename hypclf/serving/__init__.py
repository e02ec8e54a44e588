"""Predict from a folder that ``hypclf.export_onnx`` wrote.

This package needs only NumPy, onnxruntime and tokenizers. Every such folder has a copy
of it, which is imported as ``serving``, so its own modules are imported relatively.
Only `OnnxClassifier` is public. The other names are for the rest of hypclf.
"""

# ruff: noqa: F401
from .arrays import runs
from .classifier import OnnxClassifier
from .folder import (
    FORMAT_VERSION,
    GRAPH,
    PENDING,
    SETTINGS,
    SHALLOW_GRAPH,
    TOKENIZER,
    checksums,
    model_files,
)
from .graph import LONG_TEXT, disable_telemetry
from .texts import Text, clean_text
from .tokens import RowTokenizer
from .wrappers import is_above, with_abstention

__all__ = ["OnnxClassifier"]

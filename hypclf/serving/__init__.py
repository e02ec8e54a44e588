"""Predict from a folder that ``hypclf.export_onnx`` wrote.

This package needs only NumPy, onnxruntime and tokenizers. Every such folder has a copy
of it, which is imported as ``serving``, so its own modules are imported relatively.
Only `OnnxClassifier` is public. The other names are for the rest of hypclf.
"""

# ruff: noqa: F401
from .answers import (
    KNOWN_MARGIN,
    Answerer,
    Answers,
    KnownTexts,
    Remap,
    Thresholds,
    logit,
)
from .arrays import Sets, find, runs
from .classifier import OnnxClassifier
from .example_file import write_examples
from .examples import ExampleIndex
from .folder import (
    EXAMPLES,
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
from .spelling import Speller, is_spelt, words_in
from .suggestions import suggest, suggestion_columns
from .texts import Text, as_string, clean_text, text_digests
from .tokens import RowTokenizer
from .vote import Blend, Vote, neighbour_term
from .wrappers import is_above, with_abstention

__all__ = ["OnnxClassifier"]

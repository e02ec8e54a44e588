"""What a fitted text classifier does: every method but ``fit``."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hypclf._inputs.targets import LabelSpace
from hypclf._nn.encoder import Encoder
from hypclf._nn.module import TextModule
from hypclf._state import PlainStateMixin
from hypclf._training.inference import Vectorizer, run_head
from hypclf._training.runtime import (
    device_or_cpu,
    explain_out_of_memory,
    resolve_precision,
)

from .decisions import Decider
from .parameters import TextParameters
from .rows import read_inputs, warn_of_truncation

# Texts are encoded this many at a time, so that only the results grow with X.
_CHUNK_SIZE = 8192
# A loaded model moves to its device on first use, which threads must not do together.
_MOVE_LOCK = threading.Lock()


class FittedTextClassifier(
    PlainStateMixin,
    TextParameters,
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    TransformerMixin,
    BaseEstimator,
):
    """The prediction methods that both classifiers share."""

    module_: TextModule
    temperature_: float
    _labels_: LabelSpace
    _fingerprint_: str | None

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each text, or all its labels.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Values of `classes_`, or for multi-label y a 0/1 matrix.
        """
        return self._from_head(X, "logits", lambda x: self._decider.predict(x))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            In the order of `classes_`. Rows sum to 1, except for multi-label y.
        """
        return self._from_head(X, "logits", lambda x: self._decider.predict_proba(x))

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each label on the scale of log-odds.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_labels), or (n_samples,) for two classes
            For multi-label y, a score is above 0 just where `predict` gives 1.
        """
        return self._from_head(
            X, "logits", lambda x: self._decider.decision_function(x)
        )

    def transform(self, X: Any) -> np.ndarray:
        """Embed each text with the fitted encoder.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The vectors that the head sees. Precomputed features come back dense.
        """
        return self._from_features(
            X, lambda x, _: x.toarray() if scipy.sparse.issparse(x) else x.copy()
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or for multi-label y the macro F1.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score, from 0 to 1.
        """
        logits = self._from_head(X, "logits")
        if self._labels_.multilabel:
            y = self._labels_.encode(y, len(logits), "y")
        return self._decider.score(logits, y, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.sparse = tags.input_tags.two_d_array = self._precomputed
        tags.input_tags.string = tags.input_tags.one_d_array = not self._precomputed
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.encoder, str) and self.encoder == "precomputed"

    @property
    def _n_features_out(self) -> int:
        return len(self.module_.head.center)

    @property
    def _decider(self) -> Decider:
        return Decider(
            self._labels_, getattr(self, "threshold_", None), self.temperature_
        )

    def _vectorizer(self, encoder: Encoder, device: torch.device) -> Vectorizer:
        """Return the encoder as it predicts, with any cache that ``fit`` made."""
        precision = self.inference_precision
        if precision == "float16" and device.type == "cpu":  # Its GPU is absent.
            precision = "float32"
        dtype = resolve_precision(precision, device)
        root, cache = self._cache_root(), None
        if root and self._fingerprint_ and (root / self._fingerprint_).is_dir():
            cache = root / self._fingerprint_ / str(dtype)
            cache.mkdir(exist_ok=True)
        return Vectorizer(encoder, device, dtype, cache)

    def _from_head(
        self,
        X: Any,
        output: str,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        return self._from_features(
            X, lambda x, device: finish(run_head(self.module_.head, x, output, device))
        )

    def _from_features(
        self, X: Any, finish: Callable[[Any, torch.device], np.ndarray]
    ) -> np.ndarray:
        check_is_fitted(self)
        encoder = self.module_.encoder
        inputs = read_inputs(self, X, precomputed=encoder is None, reset=False)
        device = device_or_cpu(str(self.device))
        with _MOVE_LOCK:
            self.module_.to(device)
        if encoder is None:
            return finish(inputs, device)

        vectorizer = self._vectorizer(encoder, device)
        results, n_truncated = [], 0
        with explain_out_of_memory():
            for start in range(0, len(inputs), _CHUNK_SIZE):
                features, n_cut = vectorizer(inputs[start : start + _CHUNK_SIZE])
                results.append(finish(features, device))
                n_truncated += n_cut
        warn_of_truncation(n_truncated, len(inputs), vectorizer)
        return np.concatenate(results)

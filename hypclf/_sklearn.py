"""The private helpers of scikit-learn that hypclf relies on, imported in one place."""

from sklearn.base import _fit_context as fit_context
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._metadata_requests import MethodMetadataRequest
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from sklearn.utils._set_output import _get_output_config as get_output_config
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _get_feature_names as get_feature_names
from sklearn.utils.validation import _num_samples as num_samples

try:
    from sklearn.callback import CallbackSupportMixin
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Before scikit-learn 1.9, estimators have no ``set_callbacks``."""


HAS_CALLBACKS = hasattr(CallbackSupportMixin, "set_callbacks")

__all__ = [
    "HAS_CALLBACKS",
    "BaseSearchCV",
    "CallbackSupportMixin",
    "HasMethods",
    "Interval",
    "MethodMetadataRequest",
    "RealNotInt",
    "StrOptions",
    "check_sample_weight",
    "fit_context",
    "get_feature_names",
    "get_output_config",
    "num_samples",
    "safe_indexing",
    "validate_params",
]

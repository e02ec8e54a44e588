"""Tensor code: geometry, encoders, heads and losses. It knows no estimator."""

import warnings

# transformers imports tqdm.auto, which warns in a notebook that has no widgets.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")
    import tqdm.auto  # noqa: F401

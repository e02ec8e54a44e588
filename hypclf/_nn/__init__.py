"""Tensor code: geometry, encoders, heads and losses. It knows no estimator."""

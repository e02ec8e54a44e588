"""A fitted classifier as one value, and prediction from it."""

"""Estimators as plain data, which outlives the libraries that made it."""

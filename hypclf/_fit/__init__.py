"""Making a model from its examples. `make.py` has the order of the steps."""

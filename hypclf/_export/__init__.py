"""Writing a fitted model as folders that other programs read."""

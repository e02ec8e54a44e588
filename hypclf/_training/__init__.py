"""What only ``fit`` needs. Loading a model and predicting import none of it."""

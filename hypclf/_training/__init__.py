"""The training loop and what it runs on: devices, batches and checkpoints."""

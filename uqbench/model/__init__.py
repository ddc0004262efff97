"""The training loop, its checkpoints, the shared fitting function, and the fitted model."""

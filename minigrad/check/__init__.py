"""Finding wrong gradients, NaNs and infinities."""

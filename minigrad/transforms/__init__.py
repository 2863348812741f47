"""Functions of functions: derivatives, forward mode, vmap and recomputation."""

"""Tuned array code: arrays in, arrays out. Nothing here knows about gradients."""

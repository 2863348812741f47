"""Variable, the backward loop, the derivative transforms and the NumPy protocols."""

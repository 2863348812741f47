"""One file per family of ops, with each forward kernel and its backward rules side by side."""

"""Speed and memory against other libraries: `python -m tests.benchmarks`. Not run by pytest."""

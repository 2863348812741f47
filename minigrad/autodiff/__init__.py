"""Variable, the tape and its one backward loop."""

"""Seeing the tape: as a listing, step by step, as a picture and as a page."""

"""Runs the original and the result, and matches their answers."""

"""Decides whether two answers are the same, for `convert` and for `build` alike."""

"""Experiment settings, and the built-in experiments."""

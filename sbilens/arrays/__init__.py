"""Observations from a simulator of your own, as plain arrays."""

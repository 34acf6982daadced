"""Observations with their context, posteriors, and what a kind of observation provides."""

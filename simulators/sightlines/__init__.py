"""Sightlines: light cones, multi-plane ray tracing and survey photometry (Park et al. 2022)."""

"""Simulators of lens images and of sightlines."""

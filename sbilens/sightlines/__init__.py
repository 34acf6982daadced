"""Sightlines: writing and reading data sets, and preparing them for a network."""

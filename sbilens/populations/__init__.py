"""Hierarchical inference of a population, and exports to cosmology (Park et al. 2022)."""

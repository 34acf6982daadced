"""Posterior densities given an embedding."""

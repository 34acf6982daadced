"""Readers of real observations: galaxy catalogs and image cutouts."""

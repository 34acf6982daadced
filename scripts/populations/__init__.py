"""Toy populations, and the measurements of `population` on them."""

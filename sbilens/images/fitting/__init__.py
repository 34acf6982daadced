"""A fit of a lens model to the pixels of one object. Nothing here imports torch."""

FIT_VERSION = 2
"""Raised whenever a fit's mass, errors or evidence change, since the fusion is trained on them."""

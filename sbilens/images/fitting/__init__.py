"""A fit of a lens model to the pixels of one object. Nothing here imports torch."""

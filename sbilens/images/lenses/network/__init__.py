"""The network that gives a first posterior, and its view of a cutout."""

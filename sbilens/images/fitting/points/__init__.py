"""Lensed points, such as quasars: finding them, and what their places say of the mass."""

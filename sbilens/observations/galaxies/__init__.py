"""The galaxies of a user's catalog: its columns, magnitudes and tiles."""

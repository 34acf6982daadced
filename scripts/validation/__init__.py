"""Checks of the built-in `kappa` model, for `sbilens run` and scripts/kappa."""

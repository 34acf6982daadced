"""Checks of the built-in `lens` model and of `h0`, on mocks that lenstronomy makes."""

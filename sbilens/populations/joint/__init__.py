"""Populations of several parameters, with a trend or a selection, from posterior draws."""

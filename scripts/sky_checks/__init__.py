"""Measurements of the tracer and the built-in sky, and the outside data to set beside them."""

"""A lens's mass as components, the rays through it, and the images of a point."""

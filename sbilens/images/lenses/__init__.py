"""From cutouts to checked lens models: a network, a fit to the pixels, and their posterior."""

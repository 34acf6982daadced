"""Networks that summarise images and galaxy catalogs, and losses that align their summaries."""

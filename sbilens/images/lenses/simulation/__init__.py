"""The lenses that a chain is trained and tested on."""

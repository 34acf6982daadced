"""What a paper needs of a lens: physical quantities, units, figures and FITS images."""

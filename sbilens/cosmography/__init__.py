"""H0 from lens models, time delays and κ."""

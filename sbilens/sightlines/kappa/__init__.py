"""The built-in `kappa` model: one network for every redshift and survey, tied to control fields."""

"""What `sbilens run` does for each kind of observation."""

"""Fields around lenses and controls, and the sky that each covers."""

"""The computations that the presets time."""

"""Training of a cascade detector; start with `trainer`."""

"""The background model and region proposals."""

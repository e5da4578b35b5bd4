"""Synthetic construction sites."""

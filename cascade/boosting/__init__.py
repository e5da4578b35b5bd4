"""Boosting on arrays: binning, tree growth and rejection thresholds."""

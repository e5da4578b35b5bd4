"""Peer detectors, trackers and metrics."""

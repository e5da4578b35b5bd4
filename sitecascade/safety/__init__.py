"""Zones, near misses and ground calibration, on top of tracks. An aid, not a certified safety device."""

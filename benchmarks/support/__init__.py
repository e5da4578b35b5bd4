"""Data sets, timing and tables that the benchmarks share."""

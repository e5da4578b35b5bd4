"""What the tracker benchmarks share: recorded and simulated clips, a compiled replay, and its metrics."""

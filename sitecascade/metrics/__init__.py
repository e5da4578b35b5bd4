"""Detection and tracking metrics."""

from sitecascade.metrics.scores import Scores, score

__all__ = ["Scores", "score"]

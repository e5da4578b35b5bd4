import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from sitecascade.tracking.assignment import solve_assignment


@pytest.mark.parametrize("ties", [False, True])
def test_total_score_equals_that_of_scipy(ties):
    rng = np.random.default_rng(0)
    for _ in range(500):
        shape = rng.integers(0, 14, 2)
        scores = rng.integers(1, 4, shape) / 10 if ties else rng.random(shape)
        scores *= rng.random(shape) < rng.random()
        rows, columns = np.nonzero(scores)
        match = solve_assignment(
            np.searchsorted(rows, np.arange(shape[0] + 1)), columns.copy(), scores[rows, columns], shape[1]
        )
        matched = np.flatnonzero(match >= 0)
        assert len(set(match[matched])) == len(matched)
        assert scores[matched, match[matched]].all()
        best = scores[linear_sum_assignment(scores, maximize=True)].sum()
        assert scores[matched, match[matched]].sum() == pytest.approx(best)

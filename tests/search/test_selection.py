import numpy as np
import pytest
from scipy import stats

from sitecascade.search.bootstrap import compute_block_influences, estimate_score
from sitecascade.search.conclusion import format_conclusion, format_edge_note
from sitecascade.search.selection import CandidateScore, choose_candidate, promote_candidates

ALTERNATING = np.resize([1.0, -1.0], 8)


def estimate_mean(values):
    influences = compute_block_influences(lambda mask: values[mask].mean(), len(values))
    return estimate_score(np.array([[values.mean()]]), [influences[None]])


def create_scores(*candidates):
    """Each candidate is (score, noise, work), on blocks whose difficulty varies far more than the noise."""
    difficulty = np.linspace(-0.2, 0.2, 8)
    return {
        index: CandidateScore(estimate_mean(score + difficulty + noise * ALTERNATING), work)
        for index, (score, noise, work) in enumerate(candidates)
    }


def test_the_interval_of_a_paired_difference_is_that_of_a_t_test_on_block_means():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 10, 80)
    second = first + rng.normal(0.5, 1, 80)
    gain = estimate_mean(second) - estimate_mean(first)
    test = stats.ttest_rel(second.reshape(8, 10).mean(axis=1), first.reshape(8, 10).mean(axis=1))
    low, high = test.confidence_interval(0.9)
    assert (gain.low, gain.high) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_seed_noise_widens_the_interval():
    influences = [np.tile(0.001 * ALTERNATING, (3, 1))]
    stable, noisy = (estimate_score(np.array([scores]), influences) for scores in ([0.8] * 3, [0.75, 0.8, 0.85]))
    assert noisy.low < 0.76 < 0.79 < stable.low


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        pytest.param([(0.82, 0.05, 2)], 0, id="a gain within the noise"),
        pytest.param([(0.802, 0, 2)], 0, id="a certain but negligible gain"),
        pytest.param([(0.82, 0.005, 2)], 1, id="a significant gain"),
        pytest.param([(0.799, 0.002, 0.7), (0.8, 0.002, 0.9)], 1, id="the cheapest equal candidate"),
        pytest.param([(0.8, 0.05, 0.5)], 0, id="a cheap candidate whose loss is unknown"),
        pytest.param([(0.8, 0, 0.98)], 0, id="a negligible saving"),
        pytest.param([(0.8, 0, 0.5), (0.9, 0.01, 3), (0.898, 0.02, 2)], 3, id="the cheapest of the best"),
    ],
)
def test_the_default_is_replaced_only_on_evidence(others, expected):
    assert choose_candidate(create_scores((0.8, 0, 1), *others), 0) == expected


def test_the_default_is_kept_if_a_single_image_gives_no_interval():
    scores = {0: CandidateScore(estimate_mean(np.array([0.5])), 1), 1: CandidateScore(estimate_mean(np.ones(1)), 0.5)}
    assert choose_candidate(scores, 0) == 0


def test_halving_promotes_the_default_the_best_and_the_cheapest_good_candidate():
    scores = create_scores((0.5, 0, 0.1), (0.8, 0, 1), (0.9, 0, 3), (0.89, 0, 2), (0.8, 0, 0.5), (0.8, 0, 2))
    assert promote_candidates(scores, 1, 3) == [1, 2, 4]
    assert promote_candidates(scores, 1, 6) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("chosen_index", "conclusion", "edge"),
    [
        (0, "Tuning saved work, but gained no accuracy: n_stages=32 needs 70%", "n_stages below 32"),
        (1, "Tuning did not help", None),
        (2, "Tuning helped: n_stages=128 changes AP50 by +0.030 (90% interval +0.020 to +0.040)", None),
        (3, "Tuning helped", "n_stages above 256"),
    ],
)
def test_the_conclusion_states_whether_tuning_helped_and_notes_an_edge(chosen_index, conclusion, edge):
    gains = np.array([0.002, 0, 0.03, 0.05])
    results = {
        "params": [{"n_stages": count} for count in (32, 64, 128, 256)],
        "is_default": np.arange(4) == 1,
        "is_chosen": np.arange(4) == chosen_index,
        "error": [None] * 4,
        "gain": gains,
        "gain_low": gains - 0.01,
        "gain_high": gains + 0.01,
        "relative_work": [0.7, 1, 1.2, 1.5],
    }
    assert format_conclusion(results, {"n_stages": 64}, "AP50").startswith(conclusion)
    note = format_edge_note(results, {"n_stages": 64})
    assert edge in note if edge else note is None

"""Successive halving, and the choice of a candidate."""

from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from sitecascade.search.bootstrap import Estimate
from sitecascade.search.config import SEARCH


class Round(NamedTuple):
    """Up to `candidate_count` candidates are scored on a `fraction` of the validation sample, with each seed."""

    candidate_count: int
    fraction: float
    seed_count: int


class CandidateScore(NamedTuple):
    """A candidate's score and counted work in one round. The greater `tie_breakers` decide between equal scores."""

    estimate: Estimate
    work: float
    tie_breakers: tuple[float, ...] = ()

    @property
    def ranking_key(self) -> tuple[float, ...]:
        return tuple(np.nan_to_num([self.estimate.value, *self.tie_breakers], nan=-np.inf).tolist())


type RoundScores = Mapping[int, CandidateScore]


def plan_rounds(candidate_count: int, seed_count: int, halving: bool) -> list[Round]:
    """Return up to three rounds. The last scores the finalists on the whole sample, with every seed.

    Examples
    --------
    >>> [(item.candidate_count, round(item.fraction, 2)) for item in plan_rounds(21, 3, halving=True)]
    [(21, 0.11), (7, 0.33), (3, 1.0)]
    """
    finalist_count, factor = SEARCH.finalist_count, SEARCH.reduction_factor
    final = Round(min(candidate_count, finalist_count), 1.0, seed_count if candidate_count > 1 else 1)
    if candidate_count <= finalist_count:
        return [final]
    if not halving:
        return [Round(candidate_count, 1.0, 1), final]
    if candidate_count <= factor * finalist_count:
        return [Round(candidate_count, 1 / factor, 1), final]
    middle_count = int(np.sqrt(candidate_count * finalist_count))
    return [Round(candidate_count, 1 / factor**2, 1), Round(middle_count, 1 / factor, 1), final]


def rank_by_score(scores: RoundScores) -> list[int]:
    """Return the candidate indices from the best to the worst."""
    return sorted(scores, key=lambda index: scores[index].ranking_key, reverse=True)


def promote_candidates(scores: RoundScores, default_index: int | None, count: int) -> list[int]:
    """Return up to `count` candidates for the next round.

    They are the default and the best other one, then in turn the cheapest that matches the default and the best that
    beats it. A candidate that does neither could not be chosen.
    """
    baseline_index = get_baseline(scores, default_index)
    baseline = scores[baseline_index]
    others = [index for index in rank_by_score(scores) if index != baseline_index]
    gains = {index: scores[index].estimate.value - baseline.estimate.value for index in others}
    better = [index for index in others[1:] if gains[index] > SEARCH.min_significant_difference]
    cheaper = [i for i in others if gains[i] >= -SEARCH.min_significant_difference and _is_cheaper(scores[i], baseline)]
    cheaper.sort(key=lambda index: scores[index].work)
    order = dict.fromkeys(chain([baseline_index], others[:1], *zip_longest(cheaper, better)))
    return sorted([index for index in order if index is not None][:count])


def choose_candidate(scores: RoundScores, default_index: int | None) -> int:
    """Return the cheapest candidate that is not significantly worse than the best.

    Few validation images make no difference significant, so that alone would always choose the cheapest. To replace
    the default, a candidate must therefore also be significantly better than it, or be cheaper and shown to lose at
    most `SEARCH.max_loss`.
    """
    by_score = rank_by_score(scores)
    baseline = scores[get_baseline(scores, default_index)]

    def is_eligible(candidate: CandidateScore) -> bool:
        is_cheaper = _is_cheaper(candidate, baseline)
        is_non_inferior = (candidate.estimate - baseline.estimate).low > -SEARCH.max_loss
        is_justified = candidate is baseline or _is_worse(baseline, candidate) or (is_cheaper and is_non_inferior)
        return is_justified and not _is_worse(candidate, scores[by_score[0]])

    return min((index for index in by_score if is_eligible(scores[index])), key=lambda index: scores[index].work)


def get_baseline(scores: RoundScores, default_index: int | None) -> int:
    """Return the candidate that the others are compared with: the default or, if that failed, the best."""
    return default_index if default_index is not None and default_index in scores else rank_by_score(scores)[0]


def is_significant_gain(gain: float, gain_low: float) -> bool:
    """Return whether a difference of scores, with the lower bound of its interval, is more than noise."""
    return gain_low > 0 and gain > SEARCH.min_significant_difference


def _is_cheaper(candidate: CandidateScore, other: CandidateScore) -> bool:
    return candidate.work <= (1 - SEARCH.min_saving_fraction) * other.work


def _is_worse(candidate: CandidateScore, other: CandidateScore) -> bool:
    gain = other.estimate - candidate.estimate
    return is_significant_gain(gain.value, gain.low)

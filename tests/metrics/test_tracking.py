import math

import pytest

from sitecascade.metrics import score
from tests.metrics.build import make_squares, make_video_dataset

TRUTH = make_video_dataset({frame: make_squares(0, 50, 100, tracker_id=[1, 2, 3]) for frame in range(1, 5)})


def test_the_worker_papers_scores_are_unweighted_means_over_tracks():
    # Object 1 is tracked exactly, under two ids; object 2 in one frame, 2 pixels off; object 3 never.
    predictions = {frame: make_squares(0, 300, tracker_id=[7 + frame // 3, 20]) for frame in range(1, 4)}
    tracking = score(TRUTH, make_video_dataset(predictions | {4: make_squares(0, 52, tracker_id=[8, 9])})).tracking
    first, second, third = tracking.tracks
    assert (first.aos, first.cer, first.tl, first.tracker_ids) == (1, 0, 1, (7, 8))
    assert (second.aos, second.cer, second.tl) == pytest.approx((8 / 12, 2 / 100, 1 / 4))
    assert (third.tl, math.isnan(third.aos)) == (0, True)
    assert (tracking.aos, tracking.cer, tracking.tl) == pytest.approx((5 / 6, 0.01, 1.25 / 3))
    assert (tracking.id_switches, tracking.false_tracks) == (1, 1)
    assert tracking.mota == pytest.approx(1 - (7 + 3 + 1) / 12)


@pytest.mark.parametrize("settings", [{}, {"min_confidence": 0.9}])
def test_tracks_without_matches_score_zero(settings):
    scores = score(TRUTH, make_video_dataset({1: make_squares(300, tracker_id=[1], confidence=[0.5])}), **settings)
    assert (scores.tracking.idf1, scores.tracking.hota, scores.tracking.tl) == (0, 0, 0)
    assert scores.to_dict()["aos"] is None


def test_detections_without_ids_get_no_tracking_scores():
    scores = score(TRUTH, make_video_dataset({1: make_squares(0, 50, tracker_id=[-1, -1])}))
    assert scores.tracking is None
    assert "mota" not in scores.to_dict()


def test_an_id_used_twice_in_a_frame_is_named():
    scores = score(TRUTH, make_video_dataset({2: make_squares(0, 50, tracker_id=[4, 4])}))
    assert (scores.tracking, scores.tp) == (None, 2)
    assert "id 4 twice in frame 2" in scores.notes[0]


def test_a_non_target_competes_with_a_distractor_but_does_not_remove_its_match():
    truth = make_squares(0, 50, 52, tracker_id=[1, 2, 3], ignore=[False, True, True], confidence=[1, 1, 0])
    for left, expected_mota in ((50, 1), (52, 0)):
        predictions = make_video_dataset({1: make_squares(0, left, tracker_id=[1, 2])})
        assert score(make_video_dataset({1: truth}), predictions).tracking.mota == expected_mota

import pickle

import numpy as np
import pytest

from sitecascade import Dataset, Detections, Sample, evaluate
from sitecascade.core.dataset import Frame
from sitecascade.search.clips import DecodedVideo, load_clips, subsample_clips
from sitecascade.search.config import SEARCH
from sitecascade.search.scoring import score_trial
from sitecascade.search.trials import SplitData, TrainedCandidate, Trial


def create_video_dataset(numbers, size=(8, 8)):
    frames = [Frame(np.zeros((8, 8, 3), np.uint8), number, number / 25) for number in range(1, max(numbers) + 1)]
    samples = [Sample(str(number), Detections([[0, 0, 4, 4]]), number, size) for number in numbers]
    return Dataset(samples, video=DecodedVideo(25, frames))


def test_scores_and_work_are_those_of_the_real_pipeline(default_detector, site_data):
    data = site_data.between(1, 24)
    clips = pickle.loads(pickle.dumps(load_clips([data])))
    split = SplitData(None, clips, [], {}, None, "hota", 0.5, 0.001)
    trained = TrainedCandidate(default_detector.model_, {"influences": {}, "score_time": 0}, True)
    trial = Trial(default_detector.get_params(), 0, 1.0, trained)
    metrics = score_trial(split, trial).metrics
    scores = evaluate(default_detector, data)
    expected = scores.ap, scores.tracking.mota, scores.tracking.idf1, scores.tracking.hota
    assert [metrics[name] for name in ("ap", "mota", "idf1", "hota")] == pytest.approx(expected)
    assert np.std(metrics["influences"]["hota"]) > 0
    assert score_trial(split, trial).metrics["work"] == metrics["work"] > 0


@pytest.mark.parametrize("step", [1, 10, 100])
def test_clips_of_a_long_video_are_spread_warmed_up_and_within_the_memory_limit(step):
    clips = load_clips([create_video_dataset(range(201, 3000, step), (1280, 720))])
    assert sum(len(clip.video.frames) for clip in clips) * 1280 * 720 <= SEARCH.max_video_pixels
    assert clips[0][0].frame < 1000 < 2200 < clips[-1][-1].frame
    subset = subsample_clips(clips, 1 / 3)
    assert SEARCH.min_image_count <= sum(map(len, subset)) <= sum(map(len, clips)) / 2
    for clip in (*clips, *subset):
        numbers = {frame.number for frame in clip.video}
        assert numbers >= set(range(clip[0].frame - SEARCH.dense_warm_up_frame_count, clip[-1].frame + 1))

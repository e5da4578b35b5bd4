from dataclasses import dataclass

import numpy as np
import pytest

from sitecascade.core.dataset import Frame
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset
from sitecascade.labelling import frame_sampling
from sitecascade.labelling.frame_sampling import sample_frames, save_frames

BACKGROUND = np.random.default_rng(0).integers(90, 110, (108, 192, 3), np.uint8)


@dataclass
class Clip:
    """A static background, with an object at the x coordinate `positions[frame]`."""

    positions: dict
    length: int = 200
    fps = 25.0

    def __iter__(self):
        for number in range(1, self.length + 1):
            image = BACKGROUND.copy()
            if number in self.positions:
                image[40:60, self.positions[number] : self.positions[number] + 14] = (0, 120, 255)
            yield Frame(image, number, number / self.fps)


def get_frame_numbers(data):
    return [sample.frame for sample in data]


def test_brief_appearances_are_selected_and_a_long_one_only_once():
    positions = dict.fromkeys(range(10, 70), 20) | {101: 80, 102: 80} | {180: 150}
    assert [positions.get(frame) for frame in get_frame_numbers(sample_frames(Clip(positions), 3))] == [20, 80, 150]


def test_a_clip_without_change_is_sampled_throughout():
    assert np.diff(get_frame_numbers(sample_frames(Clip({}), 4))).min() >= 40


def test_uncertain_detections_are_preferred_and_become_labels():
    confidences = iter([0.55 if number == 37 else 0.99 for number in range(1, 61)])
    data = sample_frames(Clip({}, 60), 1, lambda _: Detections([[5, 5, 25, 25]], [next(confidences)]))
    assert (get_frame_numbers(data), data[0].labels.xyxy.tolist()) == ([37], [[5, 5, 25, 25]])


def test_a_long_video_is_subsampled_evenly(monkeypatch):
    monkeypatch.setattr(frame_sampling, "_CONFIG", frame_sampling.FrameSamplingConfig(min_candidate_count=10))
    positions = dict.fromkeys(range(170, 190), 50)
    assert get_frame_numbers(sample_frames(Clip(positions), 1))[0] in positions


def test_the_range_and_the_length_limit_the_selection():
    assert get_frame_numbers(sample_frames(Clip({}), 30, frames=(5, 7))) == [5, 6, 7]
    with pytest.raises(InputError, match="ends before frame 500"):
        sample_frames(Clip({}), 3, frames=(500, 600))


@pytest.mark.parametrize("format", ["cvat", "yolo"])
def test_saved_frames_load_as_images(tmp_path, format):
    save_frames(sample_frames(Clip({12: 30}, 20), 1), tmp_path / "todo", format, "yard")
    ((sample, image),) = load_dataset(tmp_path / "todo").images()
    assert sample.name == "yard_000012.jpg"
    assert image[50, 37].tolist() == pytest.approx((0, 120, 255), abs=12)

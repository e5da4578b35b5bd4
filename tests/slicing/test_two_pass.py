from dataclasses import dataclass, replace

import numpy as np
import pytest

from sitecascade import Detections, InputError
from sitecascade.slicing.grid import compute_tile_grid
from sitecascade.slicing.merging import Merger
from sitecascade.slicing.two_pass import TwoPassDetector

# In 1920x1080 the test detector detects squares from 90 pixels, and in the first pass's tiles from 42.
LARGE = (100, 400, 800, 1000)
SMALL = [(x, y, x + 46, y + 46) for x in (1400, 1600, 1750) for y in (80, 260)]
TINY = [(x, y, x + 22, y + 22) for x in (1460, 1660) for y in (100, 280)]


def test_large_objects_need_only_the_first_pass(detector, draw_rectangles, get_sorted_boxes):
    assert get_sorted_boxes(TwoPassDetector(detector)(draw_rectangles([LARGE]))) == [LARGE]
    assert len(detector.shapes) == 7


def test_fine_tiles_cover_only_small_objects(detector, draw_rectangles, get_sorted_boxes):
    truth = [LARGE, *SMALL, *TINY]
    trace = TwoPassDetector(detector).trace(draw_rectangles(truth))
    assert get_sorted_boxes(trace.merged) == sorted(truth)
    fine = trace.tiles[7:]
    assert (fine[:, 0] > 1100).all() and (fine[:, 3] < 600).all()
    assert len(detector.shapes) == len(trace.tiles) == len(np.unique(trace.tiles, axis=0))


def test_fallback_grid_follows_an_empty_first_pass(detector, draw_rectangles, get_sorted_boxes):
    assert get_sorted_boxes(TwoPassDetector(detector)(draw_rectangles(TINY))) == TINY
    assert len(TwoPassDetector.from_preset("paper", detector)(draw_rectangles(TINY))) == 0


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("max_tiles", [1, 12])
def test_the_tile_count_is_capped(preset, max_tiles):
    calls = []

    def detect_small_boxes(image):
        calls.append(image.shape)
        return Detections([[x, 20, x + 2, 22] for x in range(20, image.shape[1] - 20, 40)])

    TwoPassDetector.from_preset(preset, detect_small_boxes, max_tiles=max_tiles)(np.zeros((1080, 1920, 3), np.uint8))
    assert 7 <= len(calls) <= 7 + max_tiles + (preset == "paper")


def test_paper_preset_runs_one_grid_for_the_mean_scale_and_the_whole_image(detector, draw_rectangles):
    trace = TwoPassDetector.from_preset("paper", detector, rec_coeff=8).trace(draw_rectangles(SMALL))
    # A side of 8 x 46 pixels needs (1920 / 368 - 0.2) / 0.8 = 6.3 columns and 3.4 rows.
    assert trace.tiles.tolist() == [[0, 0, 1920, 1080], *compute_tile_grid((1920, 1080), (6, 3)).tolist()]
    assert len(detector.shapes) == 7 + 19


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_first_detector_selects_tiles_and_is_not_reported(detector, draw_rectangles, get_sorted_boxes, preset):
    first_detector = type(detector)()

    def detect_unscored(image):
        return first_detector(image).replace(class_id=None, confidence=None)

    detections = TwoPassDetector.from_preset(preset, detector, first_detector=detect_unscored)(
        draw_rectangles(SMALL, [1] * 6)
    )
    assert len(first_detector.shapes) == 7
    assert (600, 739) not in detector.shapes
    assert set(get_sorted_boxes(detections)) >= set(SMALL)
    assert set(detections.class_id) == {1}


def test_boxes_below_the_operating_point_select_tiles(detector, draw_rectangles, get_sorted_boxes):
    @dataclass(frozen=True)
    class ScaleDependentDetector:
        min_confidence_: float = 0.5

        def with_min_confidence(self, min_confidence):
            return replace(self, min_confidence_=min_confidence)

        def __call__(self, image):
            detections = detector(image)
            detections.confidence[detections.xyxy[:, 2] - detections.xyxy[:, 0] < image.shape[1] / 10] = 0.2
            return detections[detections.confidence >= self.min_confidence_]

    detections = TwoPassDetector(ScaleDependentDetector())(draw_rectangles([LARGE, *SMALL]))
    assert get_sorted_boxes(detections) == sorted([LARGE, *SMALL])
    assert detections.confidence.min() >= 0.5


def test_unselected_classes_select_no_tiles(detector, draw_rectangles):
    TwoPassDetector(detector, classes=["truck"])(draw_rectangles([LARGE, *SMALL], [0] + [1] * 6))
    assert len(detector.shapes) == 7


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_video_first_pass_is_periodic_and_keeps_a_moving_object(detector, draw_rectangles, get_sorted_boxes, preset):
    first = type(detector)()
    slicer = TwoPassDetector.from_preset(preset, detector, first_detector=first, merger=Merger()).for_video(refresh=10)
    for frame in range(12):
        box = (100 + 20 * frame, 100, 130 + 20 * frame, 130)
        assert box in get_sorted_boxes(slicer.update(draw_rectangles([box], size=(960, 540))))
    assert len(first.shapes) == 2 * 7


def test_video_tiles_are_added_along_an_objects_path(detector, draw_rectangles, get_sorted_boxes):
    slicer = TwoPassDetector(detector).for_video(refresh=100)
    for frame in range(30):
        box = (20 + 28 * frame, 100, 50 + 28 * frame, 130)
        assert get_sorted_boxes(slicer(draw_rectangles([box], size=(960, 540)))) == [box]
    assert len(detector.shapes) < 30 * 7


def test_video_new_object_is_detected_at_the_next_first_pass_or_frame_size_change(detector, draw_rectangles):
    slicer = TwoPassDetector(detector).for_video(refresh=3)
    frames = [
        draw_rectangles([LARGE]),
        *[draw_rectangles([LARGE, SMALL[0]])] * 3,
        draw_rectangles([(9, 9, 39, 39)], size=(960, 540)),
    ]
    assert [len(slicer.update(frame)) for frame in frames] == [1, 1, 1, 2, 1]


@pytest.mark.parametrize("params", [{"rec_coeff": 0}, {"max_tiles": 0}, {"first_tiles": "3"}, {"overlap": 1}])
def test_invalid_parameters_are_rejected(detector, params):
    with pytest.raises(InputError):
        TwoPassDetector(detector, **params)

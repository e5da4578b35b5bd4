"""Tile selection for a detector that states the object sizes of its training set."""

import numpy as np
import pytest

from sitecascade import Detections, InputError
from sitecascade.core import boxes
from sitecascade.slicing.scales import compute_scales
from sitecascade.slicing.two_pass import TwoPassDetector

# A first-pass tile of 1920x1080 is resized by 0.69, so the range starts at objects of 58 pixels.
SIZE_RANGE = (40, 160)
FIRST_PASS_TILE_COUNT = 7
BELOW_RANGE = (1400, 80, 1446, 126)
MARGINAL = (200, 800, 270, 870)
CENTRAL = (700, 700, 820, 820)


@pytest.fixture
def network(detector):
    detector.object_size_range_ = SIZE_RANGE
    detector.input_size_ = (512, 512)
    return detector


def count_fine_tiles(trace, box):
    return np.count_nonzero(boxes.compute_intersections(np.array([box]), trace.tiles[FIRST_PASS_TILE_COUNT:]))


def test_objects_in_the_range_need_only_the_first_pass(network, draw_rectangles, get_sorted_boxes):
    trace = TwoPassDetector(network).trace(draw_rectangles([MARGINAL, CENTRAL]))
    assert get_sorted_boxes(trace.merged) == [MARGINAL, CENTRAL]
    assert len(trace.tiles) == FIRST_PASS_TILE_COUNT


@pytest.mark.parametrize(("size_range", "centre"), [((40, 160), 80), ((36, 100), 60), ((64, 225), 120)])
def test_an_object_below_the_range_is_resized_to_its_centre(network, draw_rectangles, size_range, centre):
    network.object_size_range_ = size_range
    trace = TwoPassDetector(network).trace(draw_rectangles([BELOW_RANGE]))
    assert trace.merged.xyxy.tolist() == [list(BELOW_RANGE)]
    zoom = 512 / boxes.get_sizes(trace.tiles[-1]).max()
    assert compute_scales(trace.merged.xyxy) * zoom == pytest.approx(centre, rel=0.15)


def test_marginal_objects_use_a_fine_grid_that_a_smaller_object_adds(network, draw_rectangles):
    central = (900, 450, 1020, 570)
    trace = TwoPassDetector(network).trace(draw_rectangles([BELOW_RANGE, MARGINAL, central]))
    assert [count_fine_tiles(trace, box) > 0 for box in (BELOW_RANGE, MARGINAL, central)] == [True, True, False]


def test_fine_tiles_report_no_boxes_of_a_size_that_the_first_pass_detects(network, draw_rectangles, get_sorted_boxes):
    def detect_with_false_positive(image):
        false_positives = Detections([[60, 150, 180, 270]]) if image.shape[1] < 500 else Detections()
        return Detections.merge([network(image), false_positives])

    vars(detect_with_false_positive).update(object_size_range_=SIZE_RANGE, input_size_=(512, 512))
    trace = TwoPassDetector(detect_with_false_positive).trace(draw_rectangles([BELOW_RANGE]))
    assert len(trace.tiles) > FIRST_PASS_TILE_COUNT
    assert get_sorted_boxes(trace.merged) == [BELOW_RANGE]


@pytest.mark.parametrize(("preset", "params"), [("default", {"rec_coeff": 5}), ("paper", {})])
def test_rec_coeff_overrides_the_range(network, draw_rectangles, preset, params):
    image = draw_rectangles([MARGINAL, CENTRAL])
    expected = TwoPassDetector.from_preset(preset, type(network)()).trace(image)
    trace = TwoPassDetector.from_preset(preset, network, **params).trace(image)
    assert trace.tiles.tolist() == expected.tiles.tolist()
    assert trace.merged == expected.merged


def test_video_keeps_objects_of_every_size_between_first_passes(network, draw_rectangles, get_sorted_boxes):
    slicer = TwoPassDetector(network).for_video()
    for offset in range(0, 60, 20):
        truth = [tuple(np.add(box, offset).tolist()) for box in (MARGINAL, CENTRAL, BELOW_RANGE)]
        assert get_sorted_boxes(slicer.update(draw_rectangles(truth))) == truth


@pytest.mark.parametrize("size_range", [(0, 10), (20, 10), (10, np.inf), (np.nan, 10), (10,)])
def test_invalid_range_is_rejected(network, size_range):
    network.object_size_range_ = size_range
    with pytest.raises(InputError, match="object_size_range"):
        TwoPassDetector(network)

import pickle
import threading

import numpy as np
import pytest

from sitecascade import Detections, InputError
from sitecascade.core.detector import with_min_confidence
from sitecascade.slicing.factory import build_tiled_detector
from sitecascade.slicing.merging import Merger
from sitecascade.slicing.sliced import SlicedDetector
from sitecascade.slicing.two_pass import TwoPassDetector, VideoSlicer

SIZE = (780, 450)  # 3x2 tiles of 300x250, with borders at x = 240, 300, 480 and 540 and at y = 200 and 250
WRAPPERS = [SlicedDetector, TwoPassDetector]


def detect_nothing(image):
    return Detections()


@pytest.mark.parametrize("whole_image", [True, False])
@pytest.mark.parametrize("overlap", [0, 0.2, (0.4, 0.1)])
def test_object_is_detected_once_and_complete_at_any_position(
    detector, draw_rectangles, get_sorted_boxes, overlap, whole_image
):
    random = np.random.default_rng(0)
    sliced = SlicedDetector(detector, overlap=overlap, whole_image=whole_image)
    for _ in range(25):
        extent = random.integers(90, 400, 2)
        corner = random.integers(np.subtract(SIZE, extent))
        box = (*corner, *(corner + extent))
        # Without the whole image, a fragment that is too narrow to be detected is missing.
        (detected_box,) = get_sorted_boxes(sliced(draw_rectangles([box], size=SIZE)))
        assert detected_box == pytest.approx(box, abs=0 if whole_image else 17)


def test_merging_without_seams_leaves_fragments(detector, draw_rectangles):
    image = draw_rectangles([(100, 60, 700, 400)], size=SIZE)
    assert len(SlicedDetector(detector, merger=Merger(seams=False))(image)) > 1
    assert len(SlicedDetector(detector)(image)) == 1


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("class_id", [0, 1])
@pytest.mark.parametrize("left", [150, 230, 290])
def test_small_object_in_front_of_a_large_one_is_kept(
    detector, draw_rectangles, get_sorted_boxes, wrapper, class_id, left
):
    truth = [(100, 60, 700, 400), (left, 100, left + 24, 130)]
    assert get_sorted_boxes(wrapper(detector)(draw_rectangles(truth, [0, class_id], SIZE))) == truth


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_detector_runs_on_the_calling_thread_by_default(wrapper):
    threads = set()

    def record_thread(image):
        threads.add(threading.get_ident())
        return Detections()

    image = np.zeros((90, 120, 3), np.uint8)
    wrapper(record_thread)(image)
    assert threads == {threading.get_ident()}
    wrapper(record_thread, n_jobs=2)(image)
    assert len(threads) > 1
    assert not wrapper(record_thread).thread_safe


def test_detect_batch_is_used_if_available(detector, draw_rectangles):
    image = draw_rectangles([(10, 10, 40, 40), (500, 300, 600, 400)], size=SIZE)
    sizes = []
    unbatched = SlicedDetector(detector)(image)
    detector.detect_batch = lambda images: sizes.append(len(images)) or [detector(tile) for tile in images]
    assert SlicedDetector(detector, batch_size=4)(image) == unbatched
    assert sizes == [4, 3]


def test_one_tile_is_one_call(detector, draw_rectangles):
    image = draw_rectangles([(10, 10, 90, 90)], size=SIZE)
    assert SlicedDetector(detector, (1, 1))(image) == detector(image)
    assert len(detector.shapes) == 2


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_class_names_classes_and_operating_point_are_forwarded(detector, draw_rectangles, wrapper):
    image = draw_rectangles([(10, 10, 90, 90), (600, 300, 700, 400)], [0, 1], SIZE)
    assert wrapper(detector).class_names_ == detector.class_names_
    assert wrapper(detector, classes=["excavator"])(image).class_id.tolist() == [1]
    strict = with_min_confidence(wrapper(detector), 0.99)
    assert strict.min_confidence_ == 0.99
    assert len(strict(image)) == 0


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 700), (700, 2, 4)])
def test_degenerate_images_work_after_pickling(wrapper, shape):
    assert len(pickle.loads(pickle.dumps(wrapper(detect_nothing)))(np.zeros(shape, np.uint8))) == 0


def test_invalid_detectors_and_images_are_rejected():
    with pytest.raises(InputError, match="callable"):
        SlicedDetector("model.onnx")
    with pytest.raises(InputError, match=r"must return sitecascade\.Detections"):
        SlicedDetector(lambda image: [])(np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(InputError, match="uint8"):
        SlicedDetector(detect_nothing)(np.zeros((9, 9, 3)))


def test_build_tiled_detector_parses_tiles():
    assert build_tiled_detector(detect_nothing, None) is detect_nothing
    assert len(build_tiled_detector(detect_nothing, "4x3").trace(np.zeros((90, 120, 3), np.uint8)).tiles) == 13
    assert isinstance(build_tiled_detector(detect_nothing, " Auto"), TwoPassDetector)
    assert isinstance(build_tiled_detector(detect_nothing, "auto", video=True), VideoSlicer)
    with pytest.raises(InputError, match="3x2"):
        build_tiled_detector(detect_nothing, "many")

"""Memory layouts, sizes and invalid values of the arrays that are passed to a detector or a pipeline."""

import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.core.boxes import compute_iou
from sitecascade.core.images import MAX_PIXELS
from tests.embedding.kernels import find_kernels


def make_read_only(image):
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape)


LAYOUTS = {
    "crop": lambda image: np.pad(image, [(3, 2), (1, 4), (0, 0)])[3:-2, 1:-4],
    "every other pixel": lambda image: image.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "RGB reversed": lambda image: image[..., ::-1].copy()[..., ::-1],
    "upside down": lambda image: image[::-1].copy()[::-1],
    "planes": lambda image: image.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "Fortran": np.asfortranarray,
    "read-only": make_read_only,
    "odd address": lambda image: np.r_[np.uint8(0), image.ravel()][1:].reshape(image.shape),
    "BGRA": lambda image: np.dstack([image, image[..., 0]]),
    "read-only BGRA": lambda image: make_read_only(np.dstack([image, image[..., 0]])),
}


@pytest.fixture(scope="module")
def frames(site_frames):
    return [frame[30:331, 40:543].copy() for frame in site_frames[:6]]


def run_detector(detector, frames):
    pipeline = sc.Pipeline(detector, min_confidence=0)
    return detector.with_min_confidence(0)(frames[0]), [pipeline.update(frame)[:2] for frame in frames]


@pytest.fixture(scope="module")
def expected(each_detector, frames):
    image_result, video = run_detector(each_detector, frames)
    assert len(image_result)
    assert len(video[-1][1])
    return image_result, video


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_results_and_compiles_nothing(each_detector, frames, expected, layout):
    compiled = {name: len(kernel.signatures) for name, kernel in find_kernels().items()}
    assert run_detector(each_detector, [LAYOUTS[layout](frame) for frame in frames]) == expected
    assert {name: len(kernel.signatures) for name, kernel in find_kernels().items()} == compiled


def test_greyscale_equals_three_identical_channels(each_detector, frames):
    grey = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames]
    expected = run_detector(each_detector, [np.dstack([frame] * 3) for frame in grey])
    assert run_detector(each_detector, grey) == expected
    assert run_detector(each_detector, [frame[..., None] for frame in grey]) == expected


def test_the_callers_arrays_are_not_changed(each_detector, frames):
    copies = [frame.copy() for frame in frames]
    run_detector(each_detector, copies)
    np.testing.assert_array_equal(copies, frames)
    assert all(frame.flags.writeable for frame in copies)


def test_a_caller_may_reuse_its_buffer_and_overwrite_results(each_detector, frames, expected):
    buffer = np.empty_like(frames[0])
    pipeline = sc.Pipeline(each_detector, min_confidence=0)
    for frame, expected_result in zip(frames, expected[1], strict=True):
        buffer[:] = frame
        result = pipeline.update(buffer)
        assert result[:2] == expected_result
        for detections in result[:2]:
            for name in detections.__slots__:
                detections.column(name).fill(0)
        buffer.fill(0)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (2, 2), (3, 5), (4, 700), (700, 3), (9, 16), (17, 19)])
def test_image_smaller_than_the_window_yields_no_detections(each_detector, shape):
    images = np.random.default_rng(0).integers(100, 110, (30, *shape, 3), np.uint8)
    pipeline = sc.Pipeline(each_detector, fps=10)
    assert not len(each_detector(images[0]))
    assert not any(len(detections) for image in images for detections in pipeline.update(image)[:2])


def test_pipeline_recovers_from_frame_size_changes(default_detector, frames, site_frames, site_data):
    pipeline = sc.Pipeline(default_detector)
    for frame in [*frames, frames[0][:1, :1], frames[0][:50], frames[0].transpose(1, 0, 2)]:
        pipeline.update(frame)
    tracks = [pipeline.update(frame).tracks for frame in site_frames][-1]
    labels = site_data[len(site_frames) - 1].labels
    assert (compute_iou(labels.xyxy[~labels.column("ignore")], tracks.xyxy).max(axis=1) > 0.5).all()


INVALID_IMAGES = {
    "float32": (np.zeros((40, 40, 3), np.float32), "uint8.*float32"),
    "uint16": (np.zeros((40, 40, 3), np.uint16), "uint8.*uint16"),
    "bool": (np.zeros((40, 40), bool), "uint8.*bool"),
    "channels first": (np.zeros((3, 40, 50), np.uint8), r"shape.*\(3, 40, 50\)"),
    "two channels": (np.zeros((40, 40, 2), np.uint8), "shape"),
    "batch": (np.zeros((1, 40, 40, 3), np.uint8), "shape"),
    "flat": (np.zeros(40, np.uint8), "shape"),
    "empty": (np.zeros((0, 40, 3), np.uint8), "shape"),
    "a failed imread": (None, "NumPy array, not NoneType"),
    "a path": ("frame.jpg", "NumPy array, not str"),
    "too many pixels": (np.broadcast_to(np.uint8(0), (MAX_PIXELS // 1000 + 1, 1000, 3)), "over the limit"),
}


@pytest.mark.parametrize("case", INVALID_IMAGES)
def test_invalid_image_is_rejected_without_changing_the_pipeline_state(each_detector, frames, expected, case):
    image, cause = INVALID_IMAGES[case]
    pipeline = sc.Pipeline(each_detector, min_confidence=0)
    pipeline.update(frames[0])
    for call in (each_detector, pipeline.update):
        with pytest.raises(sc.InputError, match=cause):
            call(image)
    assert pipeline.update(frames[1])[:2] == expected[1][1]


@pytest.mark.parametrize("time", [np.nan, np.inf, -1.0])
def test_invalid_time_is_rejected_without_changing_the_pipeline_state(each_detector, frames, expected, time):
    pipeline = sc.Pipeline(each_detector, min_confidence=0)
    pipeline.update(frames[0])
    with pytest.raises(sc.InputError, match="time"):
        pipeline.update(frames[1], time)
    assert pipeline.update(frames[1])[:2] == expected[1][1]

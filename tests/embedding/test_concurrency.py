"""A detector that threads or processes share returns the same results as in serial use."""

import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import cv2
import joblib
import pytest

import sitecascade as sc

CAMERA_COUNT = 8


@pytest.fixture(scope="module")
def cameras(site_frames):
    """Eight short clips that differ in time and in size."""
    return [[frame[: 360 - 9 * k, 8 * k :].copy() for frame in site_frames[k : k + 6]] for k in range(CAMERA_COUNT)]


def run_detectors(detectors, frames):
    results = []
    for detector in detectors:
        pipeline = sc.Pipeline(detector, min_confidence=0)
        results.append((detector(frames[0]), [pipeline.update(frame)[:2] for frame in frames]))
    return results


@pytest.fixture(scope="module")
def detectors(default_detector, paper_detector):
    return default_detector, paper_detector


@pytest.fixture(scope="module")
def serial_results(detectors, cameras):
    results = [run_detectors(detectors, frames) for frames in cameras]
    assert all(len(image_result) and len(video[-1][1]) for (image_result, video), _ in results)
    return results


def test_eight_threads_share_detectors_from_their_first_call(default_model, paper_model, cameras, serial_results):
    unused_detectors = [sc.load_detector(default_model), sc.load_detector(paper_model)]
    barrier = threading.Barrier(CAMERA_COUNT)

    def process_camera(frames):
        barrier.wait()
        return run_detectors(unused_detectors, frames)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # far more interleavings
    try:
        with ThreadPoolExecutor(CAMERA_COUNT) as pool:
            assert list(pool.map(process_camera, cameras)) == serial_results
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_match_a_parent_that_has_run_detection(method, detectors, cameras, serial_results):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {method}")
    with ProcessPoolExecutor(2 if method == "fork" else 1, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(partial(run_detectors, detectors), cameras[:3])) == serial_results[:3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system has no fork")
def test_fork_does_not_deadlock_after_opencv_has_started_its_threads(default_detector, site_frames):
    frames = [cv2.resize(frame, (1920, 1080)) for frame in site_frames[:3]]
    expected = run_detectors([default_detector], frames)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_detectors, ([default_detector], frames)).get(timeout=120) == expected


def test_joblib_workers_accept_read_only_memory_maps(detectors, cameras, serial_results):
    results = joblib.Parallel(2, max_nbytes=500)(
        joblib.delayed(run_detectors)(detectors, frames) for frames in cameras[:2]
    )
    assert results == serial_results[:2]


def test_detection_and_with_min_confidence_do_not_mutate_the_detector(each_detector, cameras, tmp_path):
    each_detector.save(tmp_path / "before.npz")
    run_detectors([each_detector, each_detector.with_min_confidence(0.99)], cameras[0])
    pickle.loads(pickle.dumps(each_detector)).save(tmp_path / "after.npz")
    assert (tmp_path / "after.npz").read_bytes() == (tmp_path / "before.npz").read_bytes()


def test_interleaved_pipelines_share_no_state(default_detector, cameras, serial_results):
    pipelines = [sc.Pipeline(default_detector, min_confidence=0) for _ in range(3)]
    for step in range(6):
        for pipeline, frames, ((_, video), _) in zip(pipelines, cameras, serial_results, strict=False):
            assert pipeline.update(frames[step])[:2] == video[step]

"""The regions that a cascade scans on video."""

from unittest import mock

import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.inference import class_detector
from sitecascade.cascade.inference.sliding_window import count_cells, scan_grids
from sitecascade.core import boxes

LEFT_HALF = [[0, 0], [320, 0], [320, 360], [0, 360]]


def run_pipeline(detector, frames, fps, exclusions):
    """Return the last frame's box centres, from left to right, and the number of scanned cells."""
    pipeline = sc.Pipeline(detector, fps, exclusions=exclusions)
    with mock.patch.object(class_detector, "scan_grids", side_effect=scan_grids) as scan:
        results = [pipeline.update(image) for image in frames]
    centres = boxes.get_centres(results[-1].detections.xyxy)
    return centres[centres[:, 0].argsort()], sum(count_cells(call.args[2]) for call in scan.call_args_list)


@pytest.mark.parametrize("fps", [25, 0.002])
def test_an_exclusion_is_not_scanned_and_the_rest_is(default_detector, site_frames, fps):
    all_centres, all_cells = run_pipeline(default_detector, site_frames[:8], fps, [])
    centres, cells = run_pipeline(default_detector, site_frames[:8], fps, [LEFT_HALF])
    assert 0 < len(centres) < len(all_centres)
    np.testing.assert_allclose(centres, all_centres[all_centres[:, 0] > 320], atol=3)
    assert cells < 0.85 * all_cells


def test_people_who_stand_still_from_the_first_frame_are_tracked(default_detector, unseen_site):
    pipeline = sc.Pipeline(default_detector, 5)
    image = unseen_site.frame(1).image
    tracks = [pipeline.update(image).tracks for _ in range(50)][-1]
    labels = unseen_site.labels(1)
    assert (boxes.compute_iou(labels.xyxy[~labels.column("ignore")], tracks.xyxy).max(axis=1) > 0.5).all()

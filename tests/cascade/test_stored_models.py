"""Models of each format version still open and detect the same boxes. All files here are synthetic.

They were trained on every sixth frame of the shared synthetic clip. Never rewrite them; a new version adds its own.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.model.serialization import VERSION

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_model_reproduces_its_detections_in_an_image(version, preset):
    name = f"{preset}-{version}.npz"
    expected = json.loads((STORED / "boxes.json").read_text())[name]
    detections = sc.load_detector(STORED / name)(sc.read_image(STORED / "site.png"))
    detections = detections[np.argsort(detections.xyxy[:, 0])]
    np.testing.assert_allclose(detections.xyxy, expected["xyxy"], atol=1)
    np.testing.assert_allclose(detections.confidence, expected["confidence"], atol=0.05)


def run_pipeline(model_path):
    """Detections and tracks of every tenth frame of a synthetic clip, sorted from left to right."""
    pipeline = sc.Pipeline(sc.load_detector(model_path), fps=25)
    clip = sc.SyntheticSite(seconds=2, seed=1, size=(640, 360), in_view=True)
    results = [pipeline.update(frame.image, frame.time) for frame in clip][9::10]
    return {
        kind: [sorted(getattr(result, kind).xyxy.round(1).tolist()) for result in results]
        for kind in ("detections", "tracks")
    }


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_model_reproduces_its_results_on_video(version, preset):
    name = f"{preset}-{version}.npz"
    expected = json.loads((STORED / "video_boxes.json").read_text())[name]
    for kind, frames in run_pipeline(STORED / name).items():
        for actual_boxes, expected_boxes in zip(frames, expected[kind], strict=True):
            np.testing.assert_allclose(actual_boxes, expected_boxes, atol=3, err_msg=kind)

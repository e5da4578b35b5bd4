from pathlib import Path

import numpy as np

from sitecascade import load_detector
from sitecascade.cascade.inference.sliding_window import AcceptedWindows
from sitecascade.cascade.inference.two_stage import TwoStageDetector
from sitecascade.features.pyramid import Pyramid


def test_prior_boxes_raise_the_proposal_limit():
    (model,) = load_detector(Path(__file__).parents[1] / "stored" / "default-1.npz").model_.classes
    corners = np.mgrid[:200:10, :200:10].reshape(2, -1).T
    crowd = AcceptedWindows(np.hstack([corners, corners + 8.0]), np.linspace(1, 2, 400), 0, 0)
    pyramid = Pyramid(np.zeros((200, 200, 3), np.uint8), "gradient")
    assert len(TwoStageDetector(model).select_proposals(pyramid, [crowd], crowd.xyxy[:0])) < 400
    assert len(TwoStageDetector(model).select_proposals(pyramid, [crowd], crowd.xyxy[:350])) == 400

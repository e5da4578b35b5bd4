"""Box encoding, matching, and losses whose values are worked out in the comments."""

from math import log

import numpy as np
import pytest
import torch

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.neural import multibox, yolo_loss
from sitecascade.neural.anchors import AnchorGrid, cluster_anchors
from sitecascade.neural.schedule import Budget, compute_learning_rate_factor

# Six priors of 10x10 in a row, which do not touch.
PRIORS = np.array([[10 + 20 * i, 10, 10, 10] for i in range(6)], float)
# Only the first of these fits a box of 8x8.
ANCHORS = np.array([[8, 8]] + [[20 + 5 * i] * 2 for i in range(8)], float)


def create_random_boxes(count, width, height):
    random = np.random.default_rng(0)
    return boxes.from_centres(random.uniform(1, (width - 1, height - 1), (count, 2)), random.uniform(3, 90, (count, 2)))


def as_xyxy(decoded):
    return boxes.from_centres(decoded[:, :2].numpy(), decoded[:, 2:].numpy())


def test_ssd_priors_of_the_first_cell():
    scale = 20.48
    root = np.sqrt(2)
    sizes = [[scale, scale], [scale * root, scale / root], [scale / root, scale * root], [np.sqrt(scale * 51.2)] * 2]
    priors = multibox.compute_priors((512, 512))
    np.testing.assert_allclose(priors[:4], np.hstack([np.full((4, 2), 4), sizes]))
    assert priors[4, :2].tolist() == [12, 4]
    assert priors[-1, :2].tolist() == [256, 256]


def test_ssd_coding_round_trip():
    priors = multibox.compute_priors((96, 64))
    xyxy = create_random_boxes(len(priors), 96, 64)
    decoded = multibox.decode_boxes(torch.tensor(multibox.encode_boxes(xyxy, priors)), torch.tensor(priors))
    np.testing.assert_allclose(as_xyxy(decoded), xyxy, atol=1e-9)


def test_yolo_coding_round_trip():
    grid = AnchorGrid(ANCHORS, (160, 96))
    xyxy = create_random_boxes(40, 160, 96)
    rows, object_index = grid.assign(xyxy)
    encoded = torch.tensor(grid.encode(xyxy[object_index], rows))
    raw = torch.zeros(len(grid.priors), 4, dtype=torch.float64)
    raw[rows] = torch.cat([encoded[:, :2].logit(), encoded[:, 2:]], 1)
    assert len(set(object_index)) >= 30  # the others have the same cell and anchor as another object
    np.testing.assert_allclose(as_xyxy(grid.decode(raw)[rows]), xyxy[object_index], atol=1e-9)


def test_tiny_neighbours_each_get_a_prior_of_their_own_cell():
    labels = Detections([[35, 35, 37, 37], [36, 35, 38, 37]], class_id=[0, 1])
    priors = multibox.compute_priors((64, 64))
    target, _ = multibox.match_priors(labels, priors)
    assert sorted(target[target > 0]) == [1, 2]
    assert (priors[target > 0, :2] == 36).all()


def test_multibox_loss():
    raw = torch.zeros(1, 6, 6)
    raw[0, :, 5] = torch.tensor([3, 1, 3, 7, 15, 1 / 3]).log()  # the odds of an object
    raw[0, 0, :4] = torch.tensor([0.5, 0, 0, 3])
    label = Detections([[6, 5, 16, 15]])  # the first prior, a pixel to the right: offsets (1, 0, 0, 0)
    location = 0.5 * 0.5**2 + (3 - 0.5)
    positive = log(4 / 3)
    assert multibox.compute_loss(raw, [label], PRIORS) == pytest.approx(location + positive + log(16) + log(8) + log(4))

    crowd = Detections.merge([label, Detections([[80, 0, 100, 20]], ignore=[True])])  # covers the hardest negative
    assert multibox.compute_loss(raw, [crowd], PRIORS) == pytest.approx(location + positive + log(8) + log(4) + log(2))
    assert multibox.compute_loss(raw, [Detections()], PRIORS) == 0
    # An empty image of the batch contributes negatives too.
    both = multibox.compute_loss(raw.repeat(2, 1, 1), [label, Detections()], PRIORS)
    assert both == pytest.approx(location + positive + 2 * log(16) + log(8))


def test_yolo_loss():
    grid = AnchorGrid(ANCHORS, (32, 32))
    raw = torch.zeros(1, 3 * (16 + 4 + 1), 7)
    label = Detections([[8, 8, 16, 16]], class_id=[1])  # exactly the first anchor on the sixth cell: row 15
    raw[0, 15] = torch.tensor([0, 0, 1, 0, log(3), -log(3), log(7)])
    box = (2 - 64 / 1024) * (2 * log(2) + 1 / 2)
    objectness = log(4 / 3) + 62 * log(2)
    classes = log(4 / 3) + log(8 / 7)
    assert yolo_loss.compute_loss(raw, [label], grid) == pytest.approx(box + objectness + classes)

    raw[0, 16, 2:4] = log(8 / 20)  # the next anchor also detects the object, and is not penalised
    assert yolo_loss.compute_loss(raw, [label], grid) == pytest.approx(box + objectness + classes - log(2))
    assert yolo_loss.compute_loss(raw * 0, [Detections()], grid) == pytest.approx(63 * log(2))
    assert yolo_loss.compute_loss(raw * 0, [Detections([[-99, -99, 99, 99]], ignore=[True])], grid) == 0


def test_small_objects_stay_on_the_fine_map_even_if_a_coarse_anchor_fits_best():
    grid = AnchorGrid(np.array([[8 + i / 2] * 2 for i in range(9)]), (64, 64))
    rows, _ = grid.assign(np.array([[20, 20, 32, 32.0]]))
    assert set(grid.strides[rows, 0]) == {8}


def test_anchors_find_the_sizes_of_the_labels():
    sizes = np.array([[10, 30], [40, 20], [80, 80]])
    labels = np.repeat(sizes, 200, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (600, 2))
    np.testing.assert_allclose(cluster_anchors(labels, 3), sizes, rtol=0.02)
    assert cluster_anchors(np.array([[5.0, 7.0]])).tolist() == [[5, 7]] * 9


def test_worker_paper_schedule_scales_with_the_budget():
    for budget, get_usage in ((Budget(steps=10400), lambda i: (i, 0)), (Budget(seconds=104), lambda i: (1, i / 100))):
        rates = [
            compute_learning_rate_factor("paper", budget.compute_progress(*get_usage(i)))
            for i in (1000, 3799, 3801, 7599, 7601, 10400)
        ]
        assert rates == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01])

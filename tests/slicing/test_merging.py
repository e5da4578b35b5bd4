import tracemalloc

import numpy as np
import pytest

from sitecascade import Detections, InputError
from sitecascade.core import boxes
from sitecascade.slicing.grid import compute_tile_grid
from sitecascade.slicing.merging import Merger

SIZE = (180, 100)
WHOLE = [0, 0, 180, 100]
LEFT = [0, 0, 100, 100]
RIGHT = [80, 0, 180, 100]


def merge_tiles(*entries, merger=None, floor=None):
    """Each entry is a tile, then rows of a box in the image's pixels, a confidence and a class."""
    tiles = np.array([tile for tile, *_ in entries])
    tables = [np.reshape(rows, (-1, 6)) for _, *rows in entries]
    parts = [Detections(t[:, :4] - tile[[0, 1, 0, 1]], t[:, 4], t[:, 5]) for t, tile in zip(tables, tiles, strict=True)]
    return (merger or Merger())(parts, tiles, SIZE, ("truck", "excavator"), floor)


def test_merging_without_seams_and_votes_equals_the_reference_implementation():
    def apply_reference_nms(rows, is_same_group, limit):
        kept = []
        for row in sorted(rows, key=lambda row: -row[1]):
            if all(
                not is_same_group(row, k) or boxes.compute_iou(row[0][None], k[0][None])[0, 0] <= limit for k in kept
            ):
                kept.append(row)
        return kept

    random = np.random.default_rng(0)
    tiles = compute_tile_grid(SIZE, (2, 2), 0.6)
    xyxy = boxes.from_centres(random.uniform(20, 50, (4, 30, 2)), random.uniform(20, 40, (4, 30, 2)))
    parts = [Detections(part, random.random(30), random.integers(3, size=30)) for part in xyxy]
    rows = [
        (box + tiles[t, [0, 1, 0, 1]], confidence, class_id, t)
        for t, part in enumerate(parts)
        for box, confidence, class_id in zip(part.xyxy, part.confidence, part.class_id, strict=True)
        if confidence >= 0.2
    ]
    rows = apply_reference_nms(rows, lambda a, b: a[2:] == b[2:], 0.3)
    rows = apply_reference_nms(rows, lambda a, b: a[2] == b[2], 0.4)
    rows = apply_reference_nms(rows, lambda a, b: True, 0.6)
    limits = {"max_overlap_tile": 0.3, "max_overlap_class": 0.4, "max_overlap_across": 0.6}
    merged = Merger(min_confidence=0.2, **limits, seams=False, vote=False)(parts, tiles, SIZE)
    assert merged == Detections(*zip(*(row[:3] for row in rows), strict=True))


def test_nms_across_classes_keeps_overlapping_objects_and_removes_duplicates():
    loading = merge_tiles((WHOLE, [10, 10, 60, 60, 0.9, 0], [18, 10, 68, 60, 0.8, 1]))
    assert loading.class_id.tolist() == [0, 1]
    assert merge_tiles((WHOLE, [10, 10, 60, 60, 0.8, 0], [11, 10, 61, 60, 0.9, 1])).class_id.tolist() == [1]


def test_thresholds_differ_by_class_given_by_name_or_id():
    pairs = [10, 10, 50, 50, 0.9, 0], [18, 10, 58, 50, 0.6, 0], [110, 10, 150, 50, 0.9, 1], [118, 10, 158, 50, 0.6, 1]
    loose = Merger(max_overlap_tile={"excavator": 0.7}, max_overlap_class={1: 0.7})
    assert sorted(merge_tiles((WHOLE, *pairs), merger=loose).class_id) == [0, 1, 1]
    assert merge_tiles((WHOLE, *pairs), merger=Merger(min_confidence={"truck": 0.95})).class_id.tolist() == [1]
    with pytest.raises(InputError, match="no class is named 'crane'"):
        merge_tiles((WHOLE, *pairs), merger=Merger(min_confidence={"crane": 0.5}))


@pytest.mark.parametrize("class_of_fragment", [0, 1])
@pytest.mark.parametrize("left", [85, 97])
def test_complete_box_replaces_a_more_confident_fragment(left, class_of_fragment):
    merged = merge_tiles((LEFT, [left, 20, 100, 60, 0.99, class_of_fragment]), (RIGHT, [left, 20, 130, 60, 0.4, 0]))
    assert merged == Detections([[left, 20, 130, 60]], [0.4], [0])


def test_box_within_the_border_margin_is_a_fragment():
    assert len(merge_tiles((LEFT, [85, 20, 98.5, 60, 0.99, 0]), (RIGHT, [85, 20, 130, 60, 0.4, 0]))) == 1


def test_unmatched_fragment_is_removed_only_if_a_similar_tile_contains_it():
    assert len(merge_tiles((LEFT, [88, 20, 100, 60, 0.9, 0]), (RIGHT,))) == 0
    assert len(merge_tiles((LEFT, [40, 20, 100, 60, 0.9, 0]), (RIGHT,))) == 1


def test_adjacent_objects_on_one_border_are_joined_separately():
    upper, lower = (10, 45), (40, 80)
    merged = merge_tiles(
        (LEFT, *([60, top, 100, bottom, 0.9, 0] for top, bottom in (upper, lower))),
        (RIGHT, *([80, top, 130, bottom, 0.8, 0] for top, bottom in (lower, upper))),
    )
    assert sorted(merged.xyxy.tolist()) == [[60, 10, 130, 45], [60, 40, 130, 80]]


def test_voting_lowers_unconfirmed_boxes_down_to_the_operating_point():
    confirmed, unconfirmed = [10, 10, 40, 40], [10, 60, 40, 90]
    in_tile = [[*box, 0.9, 0] for box in (unconfirmed, confirmed)]
    merged = merge_tiles((WHOLE, [*confirmed, 0.9, 0]), (LEFT, *in_tile), floor=0.3)
    confidence = {tuple(box): value for box, value in zip(merged.xyxy.tolist(), merged.confidence, strict=True)}
    assert confidence[tuple(confirmed)] == 0.9
    assert confidence[tuple(unconfirmed)] == pytest.approx((0.9 + (0.9 + 0.3) / 2) / 2)
    assert merge_tiles((WHOLE,), (LEFT, [*unconfirmed, 0.3, 0]), floor=0.3).confidence.tolist() == [0.3]


def test_tile_neither_reports_nor_votes_on_boxes_above_its_max_scale():
    parts = [Detections([[10, 10, 40, 40], [50, 10, 70, 30]], [0.9, 0.8]), Detections([[10, 60, 40, 90]], [0.9])]
    merged = Merger()(parts, np.array([WHOLE, LEFT]), SIZE, floor=0, max_scales=np.array([np.inf, 25]))
    assert merged.xyxy.tolist() == [[10, 10, 40, 40], [50, 10, 70, 30]]
    assert merged.confidence.tolist() == pytest.approx([0.9, (0.8 + 0.8 / 2) / 2])


def test_negative_scores_are_kept_and_nan_boxes_removed():
    merged = merge_tiles((WHOLE, [10, 10, 40, 40, -2, 0], [11, 10, 41, 40, -1, 0], [np.nan, 0, 5, 5, 1, 0]))
    assert merged == Detections([[11, 10, 41, 40]], [-1])


def test_empty_parts_give_no_detections():
    assert len(merge_tiles((LEFT,), (RIGHT,))) == 0


def test_memory_is_bounded_for_100000_boxes():
    random = np.random.default_rng(0)
    tiles = compute_tile_grid((3840, 2160), (8, 4))
    xyxy = boxes.from_centres(random.uniform(5, 560, (32, 3125, 2)), np.full(2, 10))
    parts = [Detections(part, random.random(len(part))) for part in xyxy]
    merge_tiles((LEFT, [10, 10, 40, 40, 1, 0]))  # compiles
    tracemalloc.start()
    merged = Merger()(parts, tiles, (3840, 2160))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 50_000 < len(merged) < 100_000
    assert peak < 50e6

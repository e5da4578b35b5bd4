import cv2
import numpy as np
import pytest

from sitecascade.safety.geometry import find_closest_approaches, intersect_polygon, intersect_polyline


def test_polygon_distances_and_crossings_agree_with_opencv():
    rng = np.random.default_rng(0)
    for _ in range(8):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
        polygon = np.rint(rng.uniform(20, 60, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)]))
        points = rng.integers(-70, 70, (25, 2)) + np.array([0.5, 0])
        velocity = rng.normal(0, 40, (25, 2))
        outline = polygon.astype(np.float32)
        times = np.arange(0, 2, 0.04)
        for point, step, distance, seconds in zip(
            points, velocity, *intersect_polygon(points, velocity, polygon), strict=True
        ):
            depths = np.array([cv2.pointPolygonTest(outline, point + t * step, True) for t in times])
            assert distance == pytest.approx(-depths[0], abs=1e-3)
            assert (np.sign(depths[times < seconds - 1e-3]) == np.sign(depths[0])).all()
            if seconds < 100:
                assert cv2.pointPolygonTest(outline, point + seconds * step, True) == pytest.approx(0, abs=1e-3)


def test_closest_approaches_agree_with_brute_force():
    rng = np.random.default_rng(0)
    times = np.linspace(0, 6, 3001)[:, None]
    pair_count = 0
    for _ in range(300):
        corner = rng.uniform(0, 300, (2, 2))
        velocity = rng.normal(0, 50, (2, 2))
        xyxy = np.hstack([corner, corner + np.array([(30, 30), (150, 80)])])
        worker, machine = (box + times * np.tile(step, 2) for box, step in zip(xyxy, velocity, strict=True))
        gaps = np.hypot(*np.maximum(np.maximum(machine[:, :2] - worker[:, 2:], worker[:, :2] - machine[:, 2:]), 0).T)
        rows = find_closest_approaches(xyxy, velocity, np.array([False, True]), np.full(2, 30.0), np.eye(3), 2.0, 1.0)
        if abs(gaps[:1001].min() - 30) > 1:
            assert len(rows) == (gaps[:1001].min() < 30)
            for _, _, entry_seconds, min_gap, _ in rows:
                pair_count += 1
                assert entry_seconds == pytest.approx(times[(gaps < 30).argmax(), 0], abs=0.03)
                assert min_gap == pytest.approx(gaps.min(), abs=2)
    assert pair_count > 50


def test_net_crossings_of_a_closed_polyline_equal_the_change_of_side():
    rng = np.random.default_rng(0)
    outline = np.array([(0, 0), (6, 0), (6, 6), (3, 3), (0, 6), (0, 0)], float)  # clockwise on the screen
    path = rng.uniform(-2, 8, (400, 2))
    counts, distances = intersect_polyline(path[:-1].copy(), path[1:].copy(), outline)
    depths = np.array([cv2.pointPolygonTest(outline.astype(np.float32), point, True) for point in path])
    assert counts.tolist() == np.diff((depths > 0).astype(int)).tolist()
    assert distances == pytest.approx(np.abs(depths[1:]), abs=1e-4)


def test_a_path_through_a_vertex_that_pauses_on_the_line_crosses_once():
    polyline = np.array([(0, 5), (5, 5), (10, 5)], float)
    path = np.array([(5, 0), (5, 5), (5, 5), (5, 9)], float)
    assert intersect_polyline(path[:-1].copy(), path[1:].copy(), polyline)[0].sum() == 1
    assert intersect_polyline(path[1:].copy(), path[:-1].copy(), polyline)[0].sum() == -1

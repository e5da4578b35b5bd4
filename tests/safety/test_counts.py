import numpy as np
import pytest

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.safety.counts import IntervalCounter
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.zones import Line, Zone
from sitecascade.tracking.camera.health import CameraFault

BAY = Zone("bay", [[100, 0], [200, 0], [200, 100], [100, 100]], hazard=False)
GATE = Line("gate", [[250, 100], [250, 0]])


def make_track(x, speed=0.0, class_id=0):
    return Detections([[x - 5, 45, x + 5, 55]], class_id=[class_id], tracker_id=[class_id + 1], velocity=[[speed, 0]])


def test_rows_hold_the_crossings_occupancy_dwell_and_speed_of_each_interval():
    monitor = SafetyMonitor([BAY], lines=[GATE], class_names=["worker", "truck"])
    counter = IntervalCounter(monitor, interval=10)
    rows = {}
    for index in range(200):
        time = index / 10
        tracks = Detections.merge([make_track(20 * time, 20), make_track(150, class_id=1)])
        for row in counter.update(monitor.update(tracks, index + 1, time)):
            assert time == pytest.approx(row.end + 3, abs=0.11)
            rows[row.start, row.name, row.class_name] = row
    rows |= {(row.start, row.name, row.class_name): row for row in counter.finish(monitor.finish())}
    assert len(rows) == 12
    first, second = rows[0, "bay", "worker"], rows[10, "bay", "worker"]
    assert (first.count_in, first.count_out, first.peak_occupancy, second.count_out) == (1, 0, 1, 1)
    assert (first.mean_occupancy, first.total_dwell, second.mean_dwell) == pytest.approx((0.5, 5, 5), abs=0.11)
    assert (first.mean_speed, first.speed_unit, second.observed_fraction) == pytest.approx((20, "px/s", 1))
    assert [rows[start, "gate", "worker"][6:8] for start in (0, 10)] == [(0, 0), (1, 0)]
    assert rows[10, "bay", "truck"].total_dwell == pytest.approx(10)


def test_a_fault_is_unobserved_from_its_start_even_if_confirmed_in_the_next_interval():
    monitor = SafetyMonitor()
    counter = IntervalCounter(monitor, interval=10)
    rows = []
    for index in range(400):
        time = index / 10
        fault = CameraFault("dark", 9) if 11 <= time < 32 else None
        tracks = Detections() if 9 <= time < 32 else make_track(50)
        rows += counter.update(monitor.update(tracks, index + 1, time, camera_fault=fault))
    rows += counter.finish()
    assert [row.observed_fraction for row in rows] == pytest.approx([0.9, 0, 0, 0.8])
    assert [row.mean_occupancy for row in rows] == pytest.approx([1, None, None, 1])


def test_rows_are_completed_while_no_frame_arrives():
    monitor = SafetyMonitor()
    counter = IntervalCounter(monitor, interval=10)
    for index in range(50):
        counter.update(monitor.update(make_track(50), index + 1, index / 10))
    rows = [
        row for time in range(7, 25) for row in counter.update(monitor.update_camera_fault(CameraFault("gap", 5), time))
    ]
    assert [row.observed_fraction for row in rows] == pytest.approx([0.5, 0])


def test_time_lapse_gives_workers_by_the_hour_from_detections_alone():
    monitor = SafetyMonitor([BAY], lines=[GATE])
    counter = IntervalCounter(monitor)
    rows = []
    for index, count in enumerate([1, 2, 3, 4, 5, 3, 0, 0, 6, 0, 0, 0]):
        detections = Detections(np.tile([140, 40, 160, 60], (count, 1)))
        rows += counter.update(monitor.update(Detections(), index + 1, 600 * index, detections=detections))
    rows += counter.finish()
    assert [(row.end, row.mean_occupancy, row.peak_occupancy) for row in rows if row.name == "bay"] == [
        (3600, 3, 5),
        (7200, 1, 6),
    ]
    assert {(row.count_in, row.mean_speed) for row in rows} == {(None, None)}


def test_intervals_of_a_live_source_end_on_the_clock():
    monitor = SafetyMonitor()
    counter = IntervalCounter(monitor, clock=lambda time: 1_800_000_045 + time)
    rows = [row for time in range(100) for row in counter.update(monitor.update(Detections(), time + 1, time))]
    assert [(row.start, row.end) for row in rows] == [(0, 15), (15, 75)]


def test_a_huge_step_is_rejected_quickly():
    monitor = SafetyMonitor()
    counter = IntervalCounter(monitor, interval=1)
    counter.update(monitor.update(Detections(), 1, 0))
    with pytest.raises(InputError, match="longer interval"):
        counter.update(monitor.update(Detections(), 2, 1e9))

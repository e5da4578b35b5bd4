import csv
import json

import numpy as np
import pytest

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.safety.events import Event, open_events
from sitecascade.safety.ground import GroundPlane
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.zones import Line, Zone
from sitecascade.tracking.camera.health import CameraFault
from sitecascade.tracking.tracker import KalmanTracker

PIT = Zone("pit", [[400, 200], [600, 200], [600, 400], [400, 400]])
GROUND = GroundPlane(PIT.polygon, [[8, 4], [12, 4], [12, 8], [8, 8]])  # 50 pixels a metre
MACHINE_SETTINGS = {"class_names": ("worker", "truck"), "machines": ["truck"]}
RATES = pytest.mark.parametrize("fps", [7, 25, 60])


def simulate_events(monitor, seconds, worker, truck=None, fps=25, noise=0.0, size=(40, 40)):
    """Return the events of a worker and a truck whose centres are functions of time; `None` is not detected."""
    tracker = KalmanTracker(fps)
    rng = np.random.default_rng(0)
    events = []
    for index in range(round(seconds * fps)):
        objects = [(worker(index / fps), size, 0), (truck and truck(index / fps), (240, 120), 1)]
        detections = [
            Detections([boxes.from_centres(rng.normal(centre, noise), np.array(box_size))], class_id=[class_id])
            for centre, box_size, class_id in objects
            if centre is not None
        ]
        events += monitor.update(tracker.update(Detections.merge(detections)), index + 1, index / fps)
    return events


def get_types(events):
    return [event.type for event in events]


@RATES
def test_a_walk_through_a_zone(fps):
    approach, enter, leave = simulate_events(SafetyMonitor([PIT]), 12, lambda t: (200 + 50 * t, 300), fps=fps, noise=1)
    assert get_types([approach, enter, leave]) == ["approach", "enter", "leave"]
    assert 1.4 < approach.time_to_entry <= 2
    assert approach.time + approach.time_to_entry == pytest.approx(4, abs=0.25)
    assert (enter.time, leave.duration) == pytest.approx((4, 4), abs=0.3)
    assert (enter.track_id, enter.zone, enter.frame) == (1, "pit", round(enter.time * fps) + 1)


@RATES
def test_lingering_on_the_border_is_one_entry(fps):
    def worker(t):
        return min(200 + 50 * t, 400) + 12 * np.sin(2 * t) * (t > 4), 300

    assert get_types(simulate_events(SafetyMonitor([PIT]), 30, worker, fps=fps, noise=2)) == ["approach", "enter"]


def test_someone_who_stays_just_outside_has_left_and_a_return_is_a_new_entry():
    def worker(t):
        return np.interp(t, [0, 2, 3, 10, 12, 14, 18], [450, 450, 388, 388, 250, 250, 450]), 300

    events = simulate_events(SafetyMonitor([PIT]), 19, worker)
    assert get_types(events) == ["enter", "leave", "approach", "enter"]
    assert events[1].time < 9 and events[1].duration == pytest.approx(2.8, abs=0.1)


@pytest.mark.parametrize("worker", [lambda t: (100 + 70 * t, 160), lambda t: (385, 300), lambda t: (380 - 50 * t, 300)])
def test_walking_along_standing_beside_and_walking_away_give_nothing(worker):
    assert simulate_events(SafetyMonitor([PIT]), 10, worker, noise=1.5) == []


def test_an_occluded_worker_stays_inside_and_a_lost_one_leaves():
    enter, leave = simulate_events(SafetyMonitor([PIT]), 38, lambda t: None if 2 < t < 3.2 or t > 5 else (500, 300))
    assert (enter.type, leave.type, leave.lost) == ("enter", "leave", True)
    assert leave.duration == pytest.approx(5.2, abs=0.5)


@pytest.mark.parametrize(("anchor", "expected"), [("centre", []), ("foot", ["enter"])])
def test_the_anchor_point_decides_the_entry(anchor, expected):
    assert (
        get_types(simulate_events(SafetyMonitor([PIT], anchor=anchor), 1, lambda t: (500, 180), size=(40, 100)))
        == expected
    )


def test_zones_are_compensated_for_camera_motion():
    monitor = SafetyMonitor([PIT])
    for frame, shift in enumerate(40 * np.sin(np.arange(50) / 5)):
        tracks = Detections([[360 + shift, 280, 400 + shift, 320]], tracker_id=[1], velocity=[[0, 0]])
        assert monitor.update(tracks, frame + 1, frame / 25, np.array([[1, 0, shift], [0, 1, 0]])) == []


@RATES
def test_a_reversing_truck_is_one_near_miss_in_metres(fps):
    monitor = SafetyMonitor(ground=GROUND, **MACHINE_SETTINGS)
    [event] = simulate_events(monitor, 12, lambda t: (700, 400), lambda t: (100 + 100 * t, 300), fps=fps, noise=0.1)
    assert (event.type, event.track_id, event.machine_id, event.zone, event.unit) == ("near_miss", 2, 1, None, "m")
    assert event.distance == pytest.approx(0.4, abs=0.1)
    assert event.time + event.time_to_entry == pytest.approx(4.14, abs=0.2) and event.time_to_entry > 1.4
    assert event.time_to_closest > event.time_to_entry
    assert event.position == pytest.approx((14, 8), abs=0.05)
    assert monitor.endangered == []


@pytest.mark.parametrize(("safe_distance", "count"), [(None, 0), (120, 1)])
def test_a_parallel_pass_counts_only_inside_the_safe_distance(safe_distance, count):
    monitor = SafetyMonitor(safe_distance=safe_distance, **MACHINE_SETTINGS)
    assert (
        len(simulate_events(monitor, 10, lambda t: (900 - 60 * t, 470), lambda t: (100 + 80 * t, 300), noise=1.5))
        == count
    )


def test_paths_that_cross_at_different_times_give_nothing():
    assert (
        simulate_events(
            SafetyMonitor(**MACHINE_SETTINGS), 10, lambda t: (700, 150 + 70 * t), lambda t: (100 * t, 300), noise=1
        )
        == []
    )


@pytest.mark.parametrize(("anchor", "count"), [("centre", 1), ("foot", 0)])
def test_a_head_in_front_of_a_machine_is_no_near_miss_in_an_oblique_view(anchor, count):
    monitor = SafetyMonitor(anchor=anchor, **MACHINE_SETTINGS)
    assert len(simulate_events(monitor, 2, lambda t: (300, 410), lambda t: (300, 300), size=(40, 120))) == count


def test_events_reach_their_file_at_once_as_json_lines(tmp_path):
    events = simulate_events(SafetyMonitor([PIT], ground=GROUND), 12, lambda t: (200 + 50 * t, 300))
    with open_events(tmp_path / "e.jsonl") as write:
        write(events)
        lines = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [{"type", "frame", "time", "track_id", "zone"} <= set(line) for line in lines] == [True] * 3
    assert "time_to_entry" in lines[0] and "duration" in lines[2] and "duration" not in lines[1]
    assert lines[1]["speed"] == pytest.approx(1, abs=0.02)


def test_a_run_that_fails_before_its_first_frame_keeps_the_old_events(tmp_path):
    (tmp_path / "e.jsonl").write_text('{"type": "enter"}')
    with pytest.raises(KeyError), open_events(tmp_path / "e.jsonl"):
        raise KeyError
    assert (tmp_path / "e.jsonl").read_text() == '{"type": "enter"}'


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SafetyMonitor([PIT, PIT]), "two zones"),
        (lambda: SafetyMonitor(class_names=["worker"], machines=["crane"]), "'crane'.*worker"),
        (lambda: SafetyMonitor(class_names=["truck"], machines=["truck"]), "workers"),
        (lambda: SafetyMonitor(anchor="head"), "centre or foot"),
        (lambda: SafetyMonitor(safe_distance=0), "positive"),
        (lambda: SafetyMonitor().update(Detections([[0, 0, 1, 1]], tracker_id=[1]), 1, 0), "velocity"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


GATE = Line("gate", [[300, 300], [700, 300]])


def feed_tracks(monitor, times, get_tracks, get_fault=lambda time: None):
    """Return the events of tracks given as `{id: centre}` for each time, with boxes of 40 pixels."""
    events = []
    for index, time in enumerate(times):
        centres = get_tracks(time)
        xyxy = boxes.from_centres(np.reshape(list(centres.values()), (-1, 2)), np.array([40, 40]))
        tracks = Detections(xyxy, tracker_id=list(centres), velocity=np.zeros((len(centres), 2)))
        events += monitor.update(tracks, index + 1, time, camera_fault=get_fault(time))
    return events + monitor.finish()


@pytest.mark.parametrize("phase", range(0, 24, 3))
def test_a_narrow_zone_and_a_line_are_crossed_between_two_frames(phase):
    monitor = SafetyMonitor([Zone("band", [[300, 300], [700, 300], [700, 304], [300, 304]])], lines=[GATE])
    events = feed_tracks(monitor, np.arange(20) / 10, lambda time: {1: (500, 100 + phase + 240 * time)})
    assert sorted(get_types(events)) == ["cross", "enter", "leave"]


@RATES
def test_dithering_on_a_line_is_one_crossing_and_returning_is_another(fps):
    def get_centre(time):
        return 500, np.interp(time, [0, 2, 12, 14, 18], [200, 300, 300, 400, 200]) + 12 * np.sin(3 * time)

    events = simulate_events(SafetyMonitor(lines=[GATE]), 19, get_centre, fps=fps, noise=1.5)
    assert [(event.type, event.line, event.direction) for event in events] == [
        ("cross", "gate", "in"),
        ("cross", "gate", "out"),
    ]


@pytest.mark.parametrize(
    ("get_centre", "count"),
    [
        (lambda time: (720, 200 + 50 * time), 0),  # past the line's end
        (lambda time: (500, 305 - 50 * abs(time - 2)), 0),  # touches the line and returns
        (lambda time: (500, 300 + 3 * np.cos(time)), 0),  # stands on the line
        (lambda time: (500, 110 + 50 * time), 1),  # the video ends just after the crossing
    ],
)
def test_only_a_net_crossing_of_the_segment_counts(get_centre, count):
    assert len(feed_tracks(SafetyMonitor(lines=[GATE]), np.arange(40) / 10, lambda t: {1: get_centre(t)})) == count


def test_a_crossing_during_a_change_of_id_is_counted():
    events = feed_tracks(
        SafetyMonitor(lines=[GATE]), np.arange(40) / 10, lambda time: {1 + (time > 2): (500, 198 + 50 * time)}
    )
    assert [(event.track_id, event.direction) for event in events] == [(2, "in")]


def test_a_parked_truck_in_time_lapse_enters_once():
    assert get_types(feed_tracks(SafetyMonitor([PIT]), range(0, 3000, 300), lambda time: {1: (500, 300)})) == ["enter"]


@pytest.mark.parametrize(("frame_size", "foot"), [(None, 160), ((240, 160), 160), ((240, 160), 175)])
def test_a_zone_drawn_to_the_last_pixel_row_contains_a_foot_on_the_edge(frame_size, foot):
    monitor = SafetyMonitor(
        [Zone("drive", [[40, 90], [200, 90], [200, 159], [40, 159]])], anchor="foot", frame_size=frame_size
    )
    assert get_types(feed_tracks(monitor, [0], lambda time: {1: (100, foot - 20)})) == ["enter"]


def test_a_zone_that_is_no_hazard_has_no_approach_and_reports_loitering_once():
    monitor = SafetyMonitor([Zone("bay", PIT.polygon, hazard=False, time_limit=3)])
    enter, loiter = simulate_events(monitor, 12, lambda time: (min(200 + 50 * time, 500), 300))
    assert (enter.type, loiter.type, loiter.time - enter.time) == ("enter", "loiter", pytest.approx(3, abs=0.1))
    [visit] = monitor.open_visits
    assert (visit.zone, visit.status, visit.duration) == ("bay", "open", pytest.approx(8, abs=0.3))


def test_nobody_leaves_during_a_fault_and_the_visit_continues_under_a_new_id():
    def get_tracks(time):
        return {1: (500, 300)} if time < 1 else {2: (520 + 50 * max(time - 63, 0), 300)} if time > 62 else {}

    events = feed_tracks(
        SafetyMonitor([PIT]), np.arange(700) / 10, get_tracks, lambda t: CameraFault("dark", 1) if 3 < t < 60 else None
    )
    assert get_types(events) == ["enter", "camera_fault", "camera_recovered", "leave"]
    assert (events[1].cause, events[2].duration) == ("dark", pytest.approx(59))
    assert (events[3].track_id, events[3].current_track_id, events[3].lost) == (1, 2, False)


def test_a_stationary_worker_who_is_missed_for_a_while_does_not_leave():
    events = feed_tracks(
        SafetyMonitor([PIT]), np.arange(300) / 10, lambda t: {} if 3 < t < 20 else {1 + (t > 3): (500, 300)}
    )
    assert get_types(events) == ["enter"]


def test_a_second_worker_elsewhere_in_the_zone_is_a_new_entry():
    events = feed_tracks(
        SafetyMonitor([PIT]), np.arange(50) / 10, lambda t: {1: (420, 220)} if t < 3 else {2: (580, 380)}
    )
    assert get_types(events) == ["enter", "enter"]


def test_zones_are_suspended_while_the_view_is_changed():
    events = feed_tracks(
        SafetyMonitor([PIT]), [0, 1], lambda t: {1: (500, 300)}, lambda t: CameraFault("view_changed", 0)
    )
    assert get_types(events) == ["camera_fault"]


@pytest.mark.parametrize("name", ["e.jsonl", "e.csv"])
def test_a_restart_appends_to_the_event_log(tmp_path, name):
    for track_id in (1, 2):
        with open_events(tmp_path / name) as write:
            write([Event("enter", 1, 0.0, track_id, "=pit, east", "worker", (1.5, 2.0))])
    with (tmp_path / name).open() as file:
        records = list(csv.DictReader(file) if name == "e.csv" else map(json.loads, file))
    assert [(int(record["run"]), int(record["track_id"])) for record in records] == [(1, 1), (2, 2)]
    if name == "e.csv":
        assert (records[1]["zone"], records[1]["x"], records[1]["y"]) == ("'=pit, east", "1.5", "2.0")


def test_a_log_that_was_cut_off_is_continued_on_a_new_line(tmp_path):
    (tmp_path / "e.jsonl").write_text('{"type": "enter", "run": 4}\n{"type": "lea')
    with open_events(tmp_path / "e.jsonl") as write:
        write([Event("enter", 1, 0.0)])
    assert json.loads((tmp_path / "e.jsonl").read_text().splitlines()[2])["run"] == 5


def test_a_failed_write_leaves_whole_records_and_names_the_file(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=r"cannot write .*e\.jsonl"), open_events(tmp_path / "e.jsonl") as write:
        resource.setrlimit(resource.RLIMIT_FSIZE, (250, limits[1]))
        try:
            for frame in range(10):
                write([Event("enter", frame, 0.0)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [json.loads(line)["frame"] for line in (tmp_path / "e.jsonl").read_text().splitlines()] == [0, 1]


def test_no_crossing_is_inferred_from_a_new_id_after_a_gap():
    events = feed_tracks(
        SafetyMonitor([PIT], lines=[GATE]),
        [0, 0.1, 0.2, 6, 6.1],
        lambda time: {1: (500, 250)} if time < 6 else {2: (500, 350)},
        lambda time: CameraFault("gap", 0.3, 6) if time == 6 else None,
    )
    assert get_types(events) == ["enter", "camera_fault", "camera_recovered"]

import csv
import json
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from benchmarks.safety import generate_pit_clips, score_clips
from sitecascade.cli import main
from sitecascade.io.images import write_image
from sitecascade.io.video import VideoWriter, read_video
from sitecascade.report import movement
from sitecascade.synth.pit import PitSite
from tests.cli.commands import read_table, run
from tests.safety.scenes import create_background, draw_frame

NAME = "<b>$pit$</b>"
VERTICES = [[200, 40], [300, 40], [300, 120], [200, 120]]
TRACK = ["track", "--detections", "det.txt", "--fps", "10", "-o", "tracks.csv"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A worker who walks into a zone at 4 s, and a truck that comes up to them."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{n + 1},-1,{31 + 4 * n},71,20,20,0.9,1\n{n + 1},-1,231,{331 - 5 * n},60,40,0.9,2\n" for n in range(60)]
    (tmp_path / "det.txt").write_text("".join(rows))
    (tmp_path / "zones.json").write_text(json.dumps({"zones": [{"name": NAME, "polygon": VERTICES}]}))
    pairs = [{"image": [x, y], "ground": [x / 20, y / 20]} for x, y in VERTICES]
    (tmp_path / "ground.json").write_text(json.dumps({"points": pairs}))
    with VideoWriter(tmp_path / "video.mp4", 10) as writer:
        for _ in range(60):
            writer.write(np.full((240, 320, 3), 128, np.uint8))
    return tmp_path


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("video", [[], ["video.mp4"]])
def test_events_metres_and_the_report(site, video):
    flags = ["--zones", "zones.json", "--machines", "2", "--calibration", "ground.json", "--report", "r.html"]
    assert main([*TRACK, *video, *flags, "--events", "e.jsonl"]) == 0
    events = [json.loads(line) for line in (site / "e.jsonl").read_text().splitlines()]
    assert [(e["type"], e["zone"]) for e in events if e["track_id"] == 1] == [
        ("approach", NAME),
        ("near_miss", None),
        ("enter", NAME),
    ]
    with (site / "tracks.csv").open() as file:
        worker = list(csv.DictReader(file))[-2]
    assert [float(worker[name]) for name in ("ground_x", "ground_y", "speed")] == pytest.approx([13.8, 4, 2], abs=0.02)
    page = ParsedPage(site / "r.html")
    assert NAME in page.texts and "b" not in page.tags
    assert page.tags.count("img") == 4 + len(events)
    assert any("not a certified safety device" in text for text in page.texts)


def test_the_rendered_zone_changes_colour_with_the_danger(site):
    assert main([*TRACK, "video.mp4", "--zones", "zones.json", "--render", "out.mp4"]) == 0
    blue, green, red = np.array([frame.image[52, 215] for frame in read_video(site / "out.mp4")], int).T - 128
    assert blue[5] > 10 > red[5]
    assert red[30] > 10 and green[30] > 5
    assert red[50] > 10 > 0 > green[50]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--zones", "far.json"], "outside the 320x240 frame"),
        (["--zones", "missing.json"], "missing.json"),
        (["--calibration", "zones.json"], '"points"'),
        (["--machines", "crane"], "crane"),
        (["--interval", "5"], "--interval needs --counts"),
        (["--counts", "c.txt"], "must end in .csv"),
        (["--counts", "c.csv", "--interval", "0"], "interval must be"),
        (["--events", "ground.json"], "not an event log"),
        (["--zones", "zones.json", "--events", "zones.json"], "also an input"),
        (["--zones", "zones.json", "-o", "zones.json"], "also an input"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(site, capsys, flags, message):
    (site / "far.json").write_text(
        json.dumps({"zones": [{"name": "pit", "polygon": (np.array(VERTICES) * 3).tolist()}]})
    )
    (site / "tracks.csv").write_text("old")
    before = {path: path.read_bytes() for path in site.iterdir()}
    assert main([*TRACK, "video.mp4", *flags]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert {path: path.read_bytes() for path in site.iterdir()} == before


def test_on_the_pit_scene_everything_is_reported_in_time_and_the_safe_pass_is_not():
    for scores in score_clips(list(generate_pit_clips(range(1))), noise=0):
        assert scores.reported_count == scores.true_count >= 2
        assert min(scores.steady_leads) >= 1
        assert scores.false_warning_count == 0


def test_the_truck_of_the_pit_scene_is_drawn_where_it_is_labelled():
    site = PitSite(seconds=10)
    left, top, right, bottom = site.labels(250).xyxy[-1].astype(int)
    changed = np.abs(site.frame(250).image.astype(int) - site.frame(1).image).max(axis=2) > 20
    assert changed[top:bottom, left:right].mean() > 0.6 > 0.1 > changed[top:bottom, right + 90 : right + 130].mean()


def test_the_heat_map_keeps_its_total_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(movement, "MAX_POINT_COUNT", 200)
    samples = movement.Movement()
    for frame in range(10_000):
        samples.add(np.array([1]), np.array([(10.0 if frame < 2500 else 90.0, 50)]), 1 / 25)
    heat_map = samples.compute_heat_map(np.zeros(2), np.full(2, 100))
    assert (heat_map[:, :80].sum(), heat_map[:, 80:].sum()) == pytest.approx((100, 300), abs=5)
    assert len(samples._get_rows()) <= 200


def read_events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_machines_are_monitored_even_if_only_the_workers_are_selected(site):
    assert main([*TRACK, "--classes", "1", "--machines", "2", "--zones", "zones.json", "--events", "e.jsonl"]) == 0
    assert [event["type"] for event in read_events(site / "e.jsonl")] == ["approach", "near_miss", "enter"]
    assert {row["class"] for row in read_table("tracks.csv")} == {"1"}


@pytest.mark.parametrize("flags", [[], ["--offline"]])
def test_counts_and_visits_are_written_with_the_open_visits(site, flags):
    document = json.loads((site / "zones.json").read_text())
    document["lines"] = [{"name": "gate", "points": [[100, 200], [100, 10]]}]
    document["exclusions"] = [{"polygon": [[220, 0], [320, 0], [320, 60], [220, 60]]}]
    (site / "zones.json").write_text(json.dumps(document))
    outputs = ["--counts", "c.csv", "--interval", "3", "--visits", "v.csv", "--report", "r.html", "--render", "r.mp4"]
    assert main([*TRACK, "video.mp4", "--zones", "zones.json", "--classes", "1", *outputs, *flags]) == 0
    assert [(row["name"], row["count_in"]) for row in read_table("c.csv") if row["kind"] != "frame"] == [
        (NAME, "0"),
        ("gate", "1"),
        (NAME, "1"),
        ("gate", "0"),
    ]
    [visit] = read_table("v.csv")
    assert (visit["status"], float(visit["duration"])) == ("open", pytest.approx(1.9, abs=0.15))
    assert len(list(read_video("r.mp4"))) == 60


def test_offline_tracking_fills_a_gap_in_the_detections(site):
    rows = [f"{n + 1},-1,{31 + 4 * n},71,20,20,0.9,1\n" for n in range(60) if not 20 <= n < 35]
    (site / "det.txt").write_text("".join(rows))
    assert main([*TRACK, "--offline", "--frames", "10-50"]) == 0
    tracks = read_table("tracks.csv")
    assert [(int(row["frame"]), row["id"]) for row in tracks] == [(frame, "1") for frame in range(10, 51)]
    assert [float(row["xmin"]) for row in tracks] == pytest.approx([30 + 4 * n for n in range(9, 50)], abs=1)


def test_a_restart_after_a_knock_keeps_the_zone_in_position_and_reports_darkness(site):
    background = create_background()
    write_image("view.png", background)
    zone = {"name": "pit", "polygon": [[200, 120], [260, 120], [260, 180], [200, 180]]}
    (site / "zones.json").write_text(json.dumps({"reference_image": "view.png", "zones": [zone]}))
    with VideoWriter("knocked.mp4", 10, crf=15) as writer:
        for index in range(120):
            image = np.roll(draw_frame(background, index, [(min(100 + 5 * index, 230), 150)]), 45, axis=1)
            writer.write(image * (not 50 <= index < 100))
    outputs = "--events", "e.jsonl", "--counts", "c.csv", "--report", "r.html", "--render", "r.mp4", "-o", "t.txt"
    assert run("track", "red.npz", "knocked.mp4", "--classes", "square", "--zones", "zones.json", *outputs) == 0
    events = read_events(site / "e.jsonl")
    assert [event["type"] for event in events] == ["approach", "enter", "camera_fault", "camera_recovered"]
    assert events[1]["frame"] == pytest.approx(21, abs=1)
    assert float(read_table("c.csv")[0]["observed_fraction"]) == pytest.approx(6.5 / 12, abs=0.05)
    assert "Camera faults" in ParsedPage(site / "r.html").texts
    border_reds = [cv2.mean(frame.image[-3:])[2] for frame in read_video("r.mp4")]
    assert border_reds[80] > 200 > border_reds[-1]


def test_several_videos_get_a_counts_file_each(site):
    (site / "other.mp4").write_bytes((site / "video.mp4").read_bytes())
    assert run("track", "red.npz", "video.mp4", "other.mp4", "--counts", "counts", "-o", "tracks") == 0
    assert sorted(path.name for path in (site / "counts").iterdir()) == ["other.csv", "video.csv"]

"""Result files: they read back, and contain only complete records however a run ends."""

import csv
import json
import time

import numpy as np
import pytest

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset, load_labels
from sitecascade.io.results import open_results
from sitecascade.io.text import escape_spreadsheet_text, format_csv_cell, unescape_spreadsheet_text
from tests.label_files import BOXES, STILL_SETS, get_boxes, write

SUFFIXES = [".txt", ".csv", ".JSON"]
DETECTIONS = Detections([[-2.5, 0, 10.25, 20], [5, 6, 7, 8]], [0.875, 0.00001], [1, 0])
TRACKS = DETECTIONS.replace(tracker_id=[4, 9], velocity=[[1.5, -2], [0, 0]])


@pytest.mark.parametrize("boxes", [DETECTIONS, TRACKS], ids=["detections", "tracks"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_results_read_back(suffix, boxes, tmp_path):
    with open_results(tmp_path / f"out{suffix}", ["2", "7"]) as results:
        results.write(Detections(), frame=1, time=0.0)
        results.write(boxes, frame=np.int64(3), time=0.08, size=(200, 100))
    data = load_labels(results.path, results=True).with_classes(["2", "7"])
    assert (data[-1].frame, data[-1].labels) == (3, boxes.replace(velocity=None))
    assert sum(len(sample.labels) for sample in data) == results.boxes == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_name_of_a_frame_does_not_make_it_an_image(suffix, tmp_path):
    with open_results(tmp_path / f"out{suffix}") as results:
        results.write(DETECTIONS, frame=12, name="frame 12")
    assert load_labels(results.path)[0].frame == 12


def test_mot_rows(tmp_path):
    for names, classes in ((["worker", "truck"], "2"), (["3", "10"], "10")):
        with open_results(tmp_path / "out.txt", names) as results:
            results.write(DETECTIONS[0], frame=1)
            results.write(TRACKS.replace(tracker_id=[4, -1]), frame=2)
        row = f"-1.50,1.00,12.75,20.00,0.875,{classes},-1,-1\n"
        assert results.path.read_text() == f"1,-1,{row}2,4,{row}"


def test_table_has_time_velocity_and_extra_columns(tmp_path):
    with open_results(tmp_path / "out.csv", ["banana", "nanny"], ["ground_x"]) as results:
        results.write(TRACKS, frame=3, time=0.08, extra=np.array([[12.5], [np.nan]]))
    first, second = csv.DictReader(results.path.read_text().splitlines())
    assert [float(first[key]) for key in ("frame", "time", "id", "vx", "vy", "ground_x")] == [3, 0.08, 4, 1.5, -2, 12.5]
    assert (first["class"], second["ground_x"]) == ("nanny", "")


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_users_text_stays_text(suffix, tmp_path):
    names, image = ["=SUM(A1)", 'vest, "large"'], "@cam;\té.jpg"
    with open_results(tmp_path / f"out{suffix}", names) as results:
        results.write(DETECTIONS, frame=1, name=image)
    data = load_labels(results.path).with_classes(names)
    assert (data[0].name, data[0].frame, data[0].labels) == (image, None, DETECTIONS)


@pytest.mark.parametrize("value", ["=1+1", "+1", "-x", "@a", "\t=1", " =1", "'=1", "it's", "'quoted'", 'a,"b"\nc'])
def test_a_cell_is_never_a_formula_and_reads_back(value):
    ((cell,),) = csv.reader([format_csv_cell(value)])
    assert cell == escape_spreadsheet_text(value)
    assert not cell.lstrip(" ").startswith(tuple("=+-@\t"))
    assert unescape_spreadsheet_text(cell) == value


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_older_file_is_kept_until_there_is_something_to_write(suffix, tmp_path):
    path = write(tmp_path, {f"out{suffix}": "older"}) / f"out{suffix}"
    with pytest.raises(RuntimeError), open_results(path) as results:
        results.write(Detections(), frame=1)
        raise RuntimeError
    assert path.read_text() == "older"
    with open_results(path):
        pass
    assert len(load_labels(path)) == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_file_is_valid_while_it_is_written_and_after_an_interrupt(suffix, tmp_path, monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with pytest.raises(KeyboardInterrupt), open_results(tmp_path / f"out{suffix}") as results:
        for frame in range(1, 13):
            now = frame / 4
            results.write(TRACKS, frame=frame, time=now)
            assert frame - 4 < load_labels(results.path)[-1].frame <= frame
        raise KeyboardInterrupt
    assert [len(sample.labels) for sample in load_labels(results.path)] == [2] * 12


def test_coco_results_list_every_image(tmp_path):
    with open_results(tmp_path / "out.json", ["worker", "truck"]) as results:
        results.write(Detections(), frame=1, name="a.jpg", size=(200, 100))
        results.write(DETECTIONS[0], frame=2, name="b.jpg", size=(200, 100))
    document = json.loads(results.path.read_text())
    assert [image["file_name"] for image in document["images"]] == ["a.jpg", "b.jpg"]
    assert document["categories"] == [{"id": 1, "name": "worker"}, {"id": 2, "name": "truck"}]
    assert document["annotations"] == [
        {
            "id": 1,
            "image_id": 2,
            "category_id": 2,
            "bbox": [-2.5, 0, 12.75, 20],
            "area": 255,
            "iscrowd": 0,
            "score": 0.875,
        }
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["coco", "csv", "labelimg"])
def test_results_saved_inside_a_set_are_not_taken_for_its_labels(name, suffix, tmp_path):
    with open_results(write(tmp_path, STILL_SETS[name]) / f"results{suffix}") as results:
        results.write(DETECTIONS, frame=1, name="a.jpg")
    assert get_boxes(load_dataset(tmp_path)) == BOXES


@pytest.mark.parametrize(("name", "message"), [("out.xml", r"\.txt .* \.csv or \.json"), ("no/out.txt", "not exist")])
def test_a_bad_output_is_rejected_before_the_work(name, message, tmp_path):
    with pytest.raises(InputError, match=message), open_results(tmp_path / name):
        pytest.fail("the work began")


def test_a_coco_results_list_uses_the_ids_of_the_set(tmp_path):
    with open_results(tmp_path / "out.json", ["worker", "truck"], category_ids=[7, 0]) as results:
        results.write(Detections(), frame=1, name="a.jpg", image_id=40)
        assert json.loads(results.path.read_text()) == []
        results.write(DETECTIONS, frame=2, name="b.jpg", image_id=0)
    rows = [[row[key] for key in ("image_id", "category_id", "bbox")] for row in json.loads(results.path.read_text())]
    assert rows == [[0, 0, [-2.5, 0, 12.75, 20]], [0, 7, [5, 6, 2, 2]]]


@pytest.mark.parametrize("max_bytes", [1000, 2345])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_every_frame_that_fits(suffix, max_bytes, tmp_path, limit_file_size):
    path = tmp_path / f"out{suffix}"
    expected_error = pytest.raises(InputError, match=f"cannot write .*{path.name}")
    with expected_error, limit_file_size(max_bytes), open_results(path) as results:
        for frame in range(1, 101):
            results.write(TRACKS, frame=frame, time=frame / 25)
    data = load_labels(path, results=True)
    assert [(sample.frame, len(sample.labels)) for sample in data] == [(n, 2) for n in range(1, len(data) + 1)]
    assert max_bytes - 450 < path.stat().st_size <= max_bytes


def test_a_failed_write_leaves_a_valid_results_list(tmp_path, limit_file_size):
    path = tmp_path / "out.json"
    with pytest.raises(InputError), limit_file_size(1000), open_results(path, category_ids=[1, 2]) as results:
        for image_id in range(100):
            results.write(DETECTIONS, frame=image_id + 1, image_id=image_id)
    assert [row["image_id"] for row in json.loads(path.read_text())] == [0, 0, 1, 1, 2, 2, 3, 3]

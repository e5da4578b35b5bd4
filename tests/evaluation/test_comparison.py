"""`compare`, from Python and the command line, with detectors whose output is known."""

import json

import numpy as np
import pytest

from sitecascade.cli import main
from sitecascade.core.dataset import Dataset, Frame, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.detectors import loading
from sitecascade.evaluation import comparison
from sitecascade.evaluation.comparison import build_comparison_table, compare_detectors
from sitecascade.io.datasets import save_dataset

BOXES = np.array([[10, 10, 30, 40], [60, 20, 80, 50]])
IMAGE = np.zeros((64, 96, 3), np.uint8)


def detect_all(image):
    return Detections(BOXES, confidence=[0.9, 0.9])


def detect_half(image):
    return detect_all(image)[:1]


def make_images(prefix="", boxes=BOXES):
    return Dataset([Sample(f"{prefix}{i}.png", Detections(boxes), size=(96, 64), read=IMAGE.copy) for i in range(3)])


class FakeVideo:
    """A video with a fake clock, which each decoded frame advances by one second."""

    fps = 25.0
    now = 0.0

    def __iter__(self):
        for index in range(20):
            self.now += 1
            yield Frame(IMAGE, index + 1, index / self.fps)


def test_video_gives_tracking_scores_and_a_time_without_decoding(monkeypatch):
    clip = FakeVideo()

    def detect_slowly(image):
        clip.now += 0.25
        return detect_half(image)

    monkeypatch.setattr(comparison, "perf_counter", lambda: clip.now)
    samples = [Sample(f"frame {n}", Detections(BOXES, tracker_id=[1, 2]), frame=n) for n in range(11, 21)]
    results = dict(compare_detectors({"slow": detect_slowly}, Dataset(samples, video=clip)))
    header, (row,) = build_comparison_table(results)
    cells = dict(zip(header, row, strict=True))
    assert (cells["precision"], cells["recall"], cells["MOTA"], cells["ms"]) == (1, 0.5, 0.5, "250.0")


def test_images_have_no_tracking_columns():
    header, rows = build_comparison_table(dict(compare_detectors({"a": detect_all, "b": detect_half}, make_images())))
    assert "MOTA" not in header
    assert [row[header.index("recall")] for row in rows] == [1, 0.5]


def test_a_bad_setting_is_rejected_before_a_detector_runs():
    with pytest.raises(InputError, match="iou"):
        dict(compare_detectors({"none": None}, make_images(), iou=0))


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_detector", lambda path: detect_half if "half" in str(path) else detect_all)


def test_the_command_prints_a_table_and_writes_a_report(models, tmp_path, capsys):
    save_dataset(make_images(), "data", "coco")
    assert main(["compare", "data", "half/m.npz", "a&b/m.npz", "--report", "page.html"]) == 0
    header, *rows = (line.split() for line in capsys.readouterr().out.splitlines())
    assert [row[header.index("recall")] for row in rows] == ["0.500", "1.000"]
    assert "a&amp;b" in (tmp_path / "page.html").read_text()


def test_the_command_leaves_out_a_sets_training_images(models, capsys):
    save_dataset({"train": make_images("t"), "val": make_images("v", BOXES[:1])}, "data", "coco")
    assert main(["compare", "half.npz", "data", "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["half.npz"]["recall"] == 1
    assert "val split" in output.err


def test_the_command_needs_one_set_and_a_model(models, capsys):
    assert main(["compare", "data", "other"]) != 0
    assert "one labelled set" in capsys.readouterr().err

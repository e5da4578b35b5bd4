import json

import numpy as np
import pytest

from sitecascade.cli import main
from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import save_dataset
from sitecascade.metrics import score
from sitecascade.search.kalman import load_kalman_settings, search_kalman
from sitecascade.tracking.tracker import KalmanTracker

TIMES = np.arange(100) / 25
STRAIGHT, WINDING = np.column_stack([50 * TIMES, 0 * TIMES]), np.column_stack([50 * TIMES, 20 * np.sin(4 * TIMES)])
GRID = {"process_noise": [0.01, 50], "measurement_noise": [1, 50]}


def create_clip(path, noise=0.0, **columns):
    positions = np.random.default_rng(0).normal(path + 100, noise)
    detections = [Detections([boxes.from_centres(position, np.array([40, 40]))], **columns) for position in positions]
    return Dataset([Sample(f"frame {n}", labels, frame=n) for n, labels in enumerate(detections, 1)])


@pytest.mark.parametrize(("path", "noise", "best"), [(STRAIGHT, 3, (0.01, 50)), (WINDING, 0, (50, 1))])
def test_noisy_boxes_select_strong_smoothing_and_exact_ones_weak(path, noise, best):
    assert search_kalman(create_clip(path, tracker_id=[1]), create_clip(path, noise), 25, **GRID).cells[0][:2] == best


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_stored_result_gives_the_tracker_that_was_scored(tmp_path, preset):
    truth, detections = create_clip(WINDING, tracker_id=[1]).between(20, 90).every(3), create_clip(WINDING, 2)
    result = search_kalman(truth, detections, 25, preset=preset, **GRID)
    result.save(tmp_path / "k.json")
    tracker = KalmanTracker(25, **load_kalman_settings(tmp_path / "k.json"))
    tracks = Dataset([Sample(sample.name, tracker.update(sample.labels), sample.frame) for sample in detections])
    assert score(truth, tracks).tracking.hota == result.cells[0].hota > result.cells[-1].hota
    assert tracker.plain == (preset == "paper")


def test_invalid_inputs_raise_errors_that_name_the_cause():
    with pytest.raises(InputError, match="ids"):
        search_kalman(create_clip(STRAIGHT), create_clip(STRAIGHT), 25)
    with pytest.raises(InputError, match="no track matches a label"):
        search_kalman(create_clip(STRAIGHT, tracker_id=[1]), create_clip(STRAIGHT, confidence=[0.2]), 25, **GRID)
    with pytest.raises(InputError, match="positive"):
        search_kalman(create_clip(STRAIGHT, tracker_id=[1]), create_clip(STRAIGHT), 25, process_noise=[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "version 2"), ({"preset": []}, "preset"), ({"process_noise": "1"}, "positive number")],
)
def test_a_corrupt_result_is_rejected(tmp_path, change, message):
    stored = {"format_version": 1, "preset": "paper", "process_noise": 1, "measurement_noise": 50}
    (tmp_path / "k.json").write_text(json.dumps(stored | change))
    with pytest.raises(InputError, match=message):
        load_kalman_settings(tmp_path / "k.json")


def test_track_uses_what_tune_stored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_dataset(create_clip(WINDING, tracker_id=[1]), "gt.txt", "mot")
    save_dataset(create_clip(WINDING, 2, confidence=[0.9]), "det.txt", "mot")
    assert main(["tune", "gt.txt", "det.txt", "--fps", "25", "--q", "0.01,0.1", "--r", "50", "-o", "k.json"]) == 0
    assert "No candidate beats" in capsys.readouterr().err
    assert main(["track", "--detections", "det.txt", "--fps", "25", "--kalman", "k.json", "-o", "tracks.txt"]) == 0
    capsys.readouterr()
    assert main(["eval", "gt.txt", "tracks.txt", "--json"]) == 0
    best = json.loads((tmp_path / "k.json").read_text())["cells"][0]
    assert json.loads(capsys.readouterr().out)["aos"] == pytest.approx(best["aos"], abs=1e-3)

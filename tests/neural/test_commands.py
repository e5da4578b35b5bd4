"""`train --arch`, `export`, and a network in the other commands."""

import json
import subprocess
import sys

import cv2
import pytest

from sitecascade.cli import main
from sitecascade.detectors.loading import load_detector
from sitecascade.io.datasets import load_labels, save_dataset
from sitecascade.io.video import VideoWriter
from tests.neural.shapes import create_shapes

TINY_ARGUMENTS = [
    "--arch",
    "yolov3",
    "--backbone",
    "test_resnet",
    "--input-size",
    "64",
    "--steps",
    "2",
    "--batch-size",
    "2",
]


@pytest.fixture
def working_directory(tmp_path, monkeypatch, get_trained_detector):
    monkeypatch.chdir(tmp_path)
    save_dataset(create_shapes(), "data", "coco")
    get_trained_detector("yolov3").save("net.pt")
    return tmp_path


def test_train_writes_a_model_and_its_loss_plot(working_directory):
    assert (
        main(
            ["train", "data", *TINY_ARGUMENTS, "--from-scratch", "--classes", "blue", "--preset", "paper", "-o", "m.pt"]
        )
        == 0
    )
    detector = load_detector("m.pt")
    assert (detector.class_names_, detector.schedule, detector.steps) == (("blue",), "paper", 2)
    assert cv2.imread("m.loss.png").std() > 0
    assert sorted(path.name for path in working_directory.glob("m.*")) == ["m.loss.png", "m.pt"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["train", "data", *TINY_ARGUMENTS, "--from-scratch", "-o", "m.npz"], "ends in .pt"),
        (["train", "data", *TINY_ARGUMENTS, "--from-scratch", "--weights", "net.pt", "-o", "m.pt"], "not both"),
        (["train", "data", *TINY_ARGUMENTS, "--from-scratch", "--resume", "-o", "m.pt"], "no checkpoint"),
        (["export", "m.npz", "-o", "m.onnx"], "only networks"),
        (["export", "net.pt", "-o", "m.pt"], "ends in .onnx"),
        (["export", "net.pt", "--input-size", "100", "-o", "m.onnx"], "multiple of 32"),
    ],
)
def test_invalid_arguments_are_rejected(working_directory, capsys, command, message):
    assert main(command) != 0
    assert message in capsys.readouterr().err
    assert not list(working_directory.glob("m.*"))


def test_an_export_scores_as_its_network_does(working_directory, capsys):
    pytest.importorskip("onnxruntime")
    assert main(["export", "net.pt", "-o", "net.onnx"]) == 0
    assert main(["compare", "data", "net.pt", "net.onnx", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert rows["net.onnx"]["ap50"] == rows["net.pt"]["ap50"] > 0.9


def test_a_network_detects_on_tiles_and_tracks_on_every_second_frame(working_directory):
    assert (
        main(["detect", "net.pt", "data", "--tiles", "auto", "--min-confidence", "0.2", "-o", "detections.json"]) == 0
    )
    assert all(len(sample.labels) for sample in load_labels("detections.json"))
    with VideoWriter("clip.mp4", 25) as writer:
        for _ in range(12):
            writer.write(create_shapes()[0].read())
    assert main(["track", "net.pt", "clip.mp4", "--every", "2", "-o", "tracks.txt"]) == 0
    assert {11, 12} <= {sample.frame for sample in load_labels("tracks.txt", results=True)}


def test_missing_extra_is_reported_with_the_install_command(working_directory):
    program = "import sys; sys.modules['torch'] = None; from sitecascade.cli import main; sys.exit(main(sys.argv[1:]))"
    process = subprocess.run([sys.executable, "-c", program, "inspect", "net.pt"], capture_output=True, text=True)
    assert process.returncode != 0
    assert process.stderr.count("\n") == 1
    assert ".[neural]" in process.stderr

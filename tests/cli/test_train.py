import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset
from sitecascade.io.datasets import load_dataset, save_dataset
from sitecascade.io.video import read_video
from sitecascade.synth.site import SyntheticSite
from tests import media
from tests.cascade.training import discs
from tests.cli.commands import get_error_line, run


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The output directory of `demo`, run on a small synthetic site."""
    directory = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sitecascade.synth.site.SyntheticSite", partial(SyntheticSite, size=(400, 300), in_view=True))
        assert run("demo", "--seconds", 2, "-o", directory) == 0
    return directory


def test_labels_that_do_not_match_the_images_give_an_error_and_no_model(tmp_path, capsys):
    rng = np.random.default_rng(0)
    samples = [discs.create_sample(discs.draw_texture(rng), discs.sample_boxes(rng, 3)) for _ in range(10)]
    save_dataset(Dataset(samples), tmp_path / "set", "coco")
    assert run("train", tmp_path / "set", "--stages", 16, "-o", tmp_path / "model.npz") != 0
    assert "no better than chance on 6 held-out boxes" in capsys.readouterr().err
    assert not (tmp_path / "model.npz").exists()


def test_the_demo_tracks_the_workers_of_an_unseen_clip(demo, capsys):
    assert run("eval", demo / "unseen/gt.txt", demo / "tracks.txt", "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert min(scores["precision"], scores["recall"]) > 0.7
    assert len(list(read_video(demo / "tracks.mp4"))) == 50
    assert (demo / "train/gt.txt").read_text() != (demo / "unseen/gt.txt").read_text()


def test_the_demo_does_not_overwrite_existing_files(tmp_path, capsys):
    (tmp_path / "tracks.txt").write_text("mine")
    assert "tracks.txt exists" in get_error_line(capsys, "demo", "-o", tmp_path)
    assert (tmp_path / "tracks.txt").read_text() == "mine"


def test_train_detect_and_eval_with_a_report(demo, tmp_path, capsys):
    model = tmp_path / "m.npz"
    page = tmp_path / "r.html"
    detections = tmp_path / "d.txt"
    flags = "--preset", "paper", "--stages", 30, "--samples", 300, "--min-feature-size", 0.3, "--every", 5
    assert run("train", demo / "train", *flags, "--val-frames", "44-50", "--report", page, "-o", model) == 0
    assert "optimistic" not in page.read_text(encoding="utf-8")
    assert run("detect", model, demo / "train/video.mp4", "--min-confidence", 0, "-o", detections) == 0
    capsys.readouterr()
    assert run("eval", demo / "train/gt.txt", detections, "--json") == 0
    assert json.loads(capsys.readouterr().out)["ap50"] > 0.6
    assert run("inspect", model) == 0
    assert "n_stages: 30" in capsys.readouterr().out


def test_sampled_frames_come_with_the_models_boxes(demo, tmp_path):
    arguments = demo / "unseen/video.mp4", "-n", 4, "--model", demo / "workers.npz", "--to", "yolo"
    assert run("sample", *arguments, "-o", tmp_path / "todo") == 0
    data = load_dataset(tmp_path / "todo")
    assert len(data) == 4
    assert sum(len(sample.labels) for sample in data) >= 8


@pytest.mark.parametrize("corrupt", [lambda data: data[: len(data) // 2], media.overwritten, lambda data: b""])
def test_a_corrupt_model_is_rejected_in_one_line(demo, tmp_path, capsys, corrupt):
    (tmp_path / "bad.npz").write_bytes(corrupt((demo / "workers.npz").read_bytes()))
    (tmp_path / "old.txt").write_text("old")
    assert "bad.npz" in get_error_line(
        capsys, "track", tmp_path / "bad.npz", demo / "unseen", "-o", tmp_path / "old.txt"
    )
    assert (tmp_path / "old.txt").read_text() == "old"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip = media.encode(Path("clip.mkv"), 100).read_bytes()
    Path("corrupt.mkv").write_bytes(media.overwritten(clip))
    rows = {
        "gt.txt": [f"{frame},1,1,17,24,24,1" for frame in range(1, 101)],
        "longer.txt": ["5,1,1,17,24,24,1", "500,1,1,17,24,24,1"],
        "larger.txt": [f"{frame},1,900,700,50,50,1" for frame in range(1, 9)],
        "tiny.txt": [f"{frame},1,10,20,1,1,1" for frame in range(1, 9)],
    }
    for name, lines in rows.items():
        Path(name).write_text("\n".join(lines))
    for split in ("train", "val", "test"):
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True)
        cv2.imwrite(f"set/images/{split}/{split}.png", media.numbered(0))
        Path(f"set/labels/{split}/{split}.txt").write_text(
            "0 0.075 0.23 0.15 0.2\n1 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.001 0.001"
        )
    Path("set/data.yaml").write_text("names: [square, dot]\ntrain: images/train\nval: images/val\ntest: images/test")
    Path("old.npz").write_text("old")


@pytest.fixture
def capture_fit_arguments(files, monkeypatch):
    """A function that runs `train` until it calls `fit`, and returns the detector and the data sets."""

    class FitCalled(Exception):
        pass

    def fit(detector, sets, progress=None):
        raise FitCalled(detector, sets)

    def run_train(arguments):
        with pytest.raises(FitCalled) as raised:
            run("train", *arguments.split(), "-o", "m.npz")
        return raised.value.args

    monkeypatch.setattr(CascadeDetector, "fit", fit)
    return run_train


def test_flags_reach_the_detector(capture_fit_arguments):
    detector, (data,) = capture_fit_arguments(
        "clip.mkv --labels gt.txt --frames 11-35 --every 10 --precision .99 --seed 4 --fps 7"
    )
    assert ([sample.frame for sample in data], data.video.fps) == ([11, 21, 31], 7)
    assert (detector.precision, detector.random_state) == (0.99, 4)


def test_only_the_train_split_is_used_unless_others_are_named(capture_fit_arguments):
    assert [sample.name for sample in capture_fit_arguments("set")[1][0]] == ["train.png"]
    assert sorted(sample.name for sample in capture_fit_arguments("set --split train,val")[1][0]) == [
        "train.png",
        "val.png",
    ]
    assert capture_fit_arguments("set --classes dot")[1][0].class_names == ("dot",)


def test_several_sets_with_a_clip_of_negatives(capture_fit_arguments, capsys):
    _, (images, clip, empty) = capture_fit_arguments("set clip.mkv --labels gt.txt --negatives clip.mkv --one-class")
    assert run("train", "set", "clip.mkv", "--labels", "gt.txt", "-o", "m.npz") != 0
    assert "--one-class" in capsys.readouterr().err.splitlines()[-1]
    assert (len(images), len(clip), len(empty)) == (1, 100, 25)
    assert not any(len(sample.labels) for sample in empty)
    assert {data.class_names for data in capture_fit_arguments("set clip.mkv --labels gt.txt --one-class")[1]} == {
        ("object",)
    }


def test_positive_and_negative_patches_become_data_sets(capture_fit_arguments):
    _, sets = capture_fit_arguments(
        "--positives set/images/train --negatives set/images/val --negatives set/images/test"
    )
    assert [[sample.labels.xyxy.tolist() for sample in data] for data in sets] == [[[[0, 0, 160, 120]]], [[]], [[]]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4 --labels gt.txt", "missing.mp4: no such file"),
        ("clip.mkv --labels missing.txt", "missing.txt: no such file"),
        ("clip.mkv", "--labels"),
        ("clip.mkv --labels longer.txt", "frame 500"),
        ("clip.mkv --labels larger.txt", "160x120"),
        ("clip.mkv --labels tiny.txt", "no usable box"),
        ("corrupt.mkv --labels gt.txt --every 10", "corrupt"),
        ("clip.mkv --labels gt.txt --frames 200-300", "200-300"),
        ("clip.mkv --labels gt.txt --classes crane", "crane"),
        ("clip.mkv --labels gt.txt --preset fast", "default, paper"),
        ("clip.mkv --labels gt.txt --steps 5", "--arch"),
        ("clip.mkv --labels gt.txt --arch yolov3 --stages 5", "--stages"),
        ("clip.mkv --labels gt.txt --report nowhere/r.html", "nowhere"),
        ("clip.mkv corrupt.mkv --labels gt.txt", "--negatives"),
        ("--positives set/images/train", "--negatives"),
    ],
)
def test_invalid_input_is_rejected_in_one_line_and_keeps_the_old_model(files, capsys, arguments, cause):
    assert cause in get_error_line(capsys, "train", *arguments.split(), "-o", "old.npz")
    assert Path("old.npz").read_text() == "old"


def test_inspect_lists_unusable_boxes(files, capsys):
    assert run("inspect", "set", "--split", "val") == 0
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines() if "smaller" in line] == [
        ["val.png", "dot"]
    ]
    assert run("inspect", "clip.mkv", "--labels", "gt.txt", "--frames", "1-7", "--json") == 0
    assert json.loads(capsys.readouterr().out)["boxes"] == 7


def test_the_allocator_is_tuned_once_for_a_run_and_not_for_help(capture_fit_arguments, monkeypatch):
    calls = []
    monkeypatch.setattr("sitecascade.core.memory.raise_malloc_mmap_threshold", lambda: calls.append(True))
    assert run("train", "--help") == 0
    assert not calls
    capture_fit_arguments("clip.mkv --labels gt.txt")
    assert len(calls) == 1

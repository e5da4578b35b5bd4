import pickle

import cv2
import numpy as np
import pytest

from sitecascade import InputError
from sitecascade.cli import main
from sitecascade.core import boxes
from sitecascade.io.datasets import load_dataset
from sitecascade.synth.scenes import SCENES
from sitecascade.synth.site import SyntheticSite

SMALL_SIZE = (480, 320)


def get_centre_paths(site):
    """Return (frames, workers, 2) box centres of a site whose workers are all in view."""
    return np.array([boxes.get_centres(sample.labels.xyxy) for sample in site.dataset()])


def test_clip_is_deterministic_and_the_seed_changes_only_the_workers():
    site = SyntheticSite(seconds=1, size=SMALL_SIZE)
    image = site.frame(20).image
    assert np.array_equal(SyntheticSite(seconds=2, size=SMALL_SIZE).frame(20).image, image)
    assert np.array_equal(list(pickle.loads(pickle.dumps(site)))[19].image, image)
    other = SyntheticSite(seconds=1, seed=1, size=SMALL_SIZE)
    assert other.labels(20) != site.labels(20)
    assert 1 <= np.median(cv2.absdiff(other.frame(20).image, image)) <= 6  # only noise


@pytest.mark.parametrize("scene", SCENES)
def test_labels_lie_on_workers_of_the_stated_size(scene):
    site = SyntheticSite(scene, 2, in_view=True, vehicles=False)
    image = site.frame(40).image
    labels = site.labels(40)
    empty = SyntheticSite(scene, 2, workers=0, vehicles=False).frame(40).image
    assert image.shape == (1080, 1920, 3)
    assert labels.tracker_id.tolist() == ([1] if scene == "car" else [1, 2, 3, 4])
    assert ((boxes.get_sizes(labels.xyxy) >= 30) & (boxes.get_sizes(labels.xyxy) <= 50)).all()
    for left, top, right, bottom in labels.xyxy.round().astype(int):
        blue, _, red = cv2.split(image[top:bottom, left:right].astype(np.int16))
        assert np.mean(red - blue > 70) > 0.1  # a vest
        assert np.mean(cv2.absdiff(image, empty)[top:bottom, left:right].max(axis=2) > 30) > 0.35


def test_workers_walk_stop_turn_and_pass_closely_without_touching():
    centres = get_centre_paths(SyntheticSite(seconds=30, in_view=True))
    steps = np.diff(centres, axis=0)
    speed = np.linalg.norm(steps, axis=2)
    assert 0.02 < np.mean(speed < 0.1) < 0.4
    assert 2.5 < np.median(speed) < speed.max() < 9
    assert (np.einsum("awk,bwk->wab", steps, steps).min(axis=(1, 2)) < -4).all()  # every worker reverses direction
    gaps = np.linalg.norm(centres[:, :, None] - centres[:, None], axis=3)[:, ~np.eye(4, dtype=bool)]
    assert 35 < gaps.min() < 60


def test_entering_worker_is_ignored_while_truncated():
    labels_by_frame = [sample.labels[sample.labels.tracker_id == 2] for sample in SyntheticSite(seconds=4).dataset()]
    states = [labels.ignore.tolist() for labels in labels_by_frame]
    assert (states[0], states[-1]) == ([], [False])
    assert [True] in states


def test_a_crowd_can_be_in_view_from_the_start_and_freeze():
    site = SyntheticSite(seconds=3, size=(640, 360), workers=8, in_view=True, freeze=(1, 2))
    moved = np.diff(get_centre_paths(site), axis=0).any(axis=(1, 2))
    assert moved.tolist() == [True] * 25 + [False] * 25 + [True] * 24
    assert not any(sample.labels.ignore.any() for sample in site.dataset())


def test_the_command_writes_a_compressed_clip_with_its_labels(tmp_path):
    assert main(["synth", "-o", str(tmp_path / "clip"), "--scene", "car", "--seconds", "0.2", "--seed", "3"]) == 0
    assert sorted(path.name for path in (tmp_path / "clip").iterdir()) == ["gt.txt", "video.mp4"]
    site = SyntheticSite("car", 0.2, 3)
    data = load_dataset(tmp_path / "clip/video.mp4", tmp_path / "clip/gt.txt")
    assert (len(data), data.video.fps) == (5, 25)
    for sample, image in data.images():
        assert sample.labels.xyxy == pytest.approx(site.labels(sample.frame).xyxy, abs=0.011)
        assert 0 < cv2.absdiff(image, site.frame(sample.frame).image).mean() < 6


def test_the_files_do_not_depend_on_the_number_of_jobs(tmp_path):
    site = SyntheticSite(seconds=0.4, size=SMALL_SIZE)
    serial, parallel = ([path.read_bytes() for path in site.write(tmp_path / str(jobs), jobs)] for jobs in (1, 2))
    assert serial == parallel


def test_interrupted_write_keeps_the_existing_files(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "gt.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        SyntheticSite(seconds=0.4, size=SMALL_SIZE).write(tmp_path, 1, interrupt)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"gt.txt": "old"}


def test_multi_class_clip_keeps_its_class_ids(tmp_path):
    assert main(["synth", "-o", str(tmp_path), "--scene", "pit", "--seconds", "0.04"]) == 0
    assert load_dataset(tmp_path / "video.mp4", tmp_path / "gt.txt")[0].labels.class_id.tolist() == [0] * 6 + [1]


def test_the_command_writes_images_of_machines(tmp_path):
    assert main(["synth", "-o", str(tmp_path / "set"), "--scene", "machines-large", "--images", "1"]) == 0
    data = load_dataset(tmp_path / "set")
    assert (len(data), len(data.class_names)) == (1, 7)


@pytest.mark.parametrize(
    "settings", [{"scene": "moon"}, {"seconds": 0}, {"seconds": 1e9}, {"seed": -1}, {"size": (64, 64)}, {"workers": 99}]
)
def test_settings_out_of_range_are_rejected(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SyntheticSite(**settings)


@pytest.mark.parametrize("name", ["video.mp4", "gt.txt"])
def test_synth_does_not_overwrite_existing_footage(tmp_path, capsys, name):
    (tmp_path / name).write_text("the user's")
    assert main(["synth", "-o", str(tmp_path), "--seconds", "0.04"]) == 1
    assert f"{name} exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's"]

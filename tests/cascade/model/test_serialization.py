import json
import os
import zipfile

import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.model import archive, serialization


def write_modified_copy(source, target, header=None, **arrays):
    """Write a copy of a model file with other header values and arrays; `None` removes an array."""
    with np.load(source) as stored:
        entries = {**stored, **arrays}
    entries["header"] = np.frombuffer(json.dumps(json.loads(bytes(entries["header"])) | (header or {})).encode(), "u1")
    np.savez(target, **{name: array for name, array in entries.items() if array is not None})
    return target


def test_a_loaded_model_is_the_trained_one(site_data, unseen_site, tmp_path):
    settings = {"n_stages": np.int64(16), "mining_rounds": 0, "turns": "none", "refine": False, "precision": 0.9}
    trained = sc.CascadeDetector(**settings).fit(site_data.as_one_class("ouvrier é")[:40:8])
    trained.save(tmp_path / "model")
    loaded = sc.CascadeDetector.load(tmp_path / "model")
    image = unseen_site.frame(1).image
    assert (loaded.describe(), loaded.get_params()) == (trained.describe(), trained.get_params())
    assert len(loaded.with_min_confidence(0)(image))
    assert loaded.with_min_confidence(0)(image) == trained.with_min_confidence(0)(image)


def test_saving_again_changes_nothing(default_model, default_detector, tmp_path):
    default_detector.save(tmp_path / "again.npz")
    with np.load(default_model) as first, np.load(tmp_path / "again.npz") as second:
        np.testing.assert_equal(dict(second), dict(first))


def test_an_untrained_detector_and_a_missing_directory_are_rejected(paper_detector, tmp_path):
    with pytest.raises(sc.InputError, match="not trained"):
        sc.CascadeDetector().save(tmp_path / "m.npz")
    with pytest.raises(sc.InputError, match="not trained"):
        sc.CascadeDetector()(np.zeros((9, 9), np.uint8))
    with pytest.raises(sc.InputError, match="does not exist"):
        paper_detector.save(tmp_path / "missing" / "m.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(paper_detector, tmp_path, monkeypatch, failure):
    def write_half(file, **_):
        file.write(b"PK")
        raise failure

    (tmp_path / "m.npz").write_text("the old model")
    monkeypatch.setattr(np, "savez_compressed", write_half)
    with pytest.raises(type(failure)):
        paper_detector.save(tmp_path / "m.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old model"]


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"version": serialization.VERSION + 1}, {}, "needs a newer sitecascade"),
        ({"format": "other"}, {}, "another kind of file"),
        ({"min_confidence": float("nan")}, {}, "min_confidence is out of range"),
        ({"parameters": {"depth": 99}}, {}, "depth must be"),
        ({}, {"0.0.curve": None}, "lacks .*0.0.curve"),
        ({}, {"0.0.curve": np.array([np.inf, 0])}, "out of range"),
        ({}, {"0.0.cascade.thresholds": np.zeros((2, 1), np.int32)}, "wrong type or shape"),
        ({}, {"0.0.cascade.features": np.array([[[0, 0, 19, 0, 2, 1]]], np.int16)}, "outside its window"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corruption_is_named(paper_model, tmp_path, header, arrays, cause):
    with pytest.raises(sc.InputError, match=f"m.npz.*{cause}"):
        sc.load_detector(write_modified_copy(paper_model, tmp_path / "m.npz", header, **arrays))


def test_nothing_in_a_model_file_is_unpickled(paper_model, tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    with pytest.raises(sc.InputError, match="corrupt"):
        sc.load_detector(write_modified_copy(paper_model, tmp_path / "m.npz", sketches=np.array([CreatesDirectory()])))
    assert not (tmp_path / "unpickled").exists()


def test_a_file_past_the_size_limit_is_rejected_before_it_is_unpacked(paper_model, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_, **__: pytest.fail("it was unpacked"))
    with pytest.raises(sc.InputError, match="unpacks to over"):
        sc.load_detector(paper_model)


@pytest.mark.parametrize("content", [b"", b"<?xml version='1.0'?><opencv_storage/>", b"PK\x05\x06" + bytes(18)])
def test_other_files_are_rejected(tmp_path, content):
    (tmp_path / "m.npz").write_bytes(content)
    with pytest.raises(sc.InputError, match="not a cascade model"):
        sc.load_detector(tmp_path / "m.npz")

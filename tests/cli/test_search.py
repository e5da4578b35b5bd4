import base64
import re

import pytest

from sitecascade import load_detector, save_dataset
from tests.cli.commands import get_error_line, read_table, run
from tests.search.rings import draw_rings

FAST_FLAGS = "--preset", "paper", "--param", "mining-rounds=0", "--seeds", 1, "--jobs", 1


def test_a_search_on_video_writes_its_table_model_and_report(site_directory, tmp_path, capsys):
    frames = "--frames", "1-80", "--val-frames", "41-70", "--test-frames", "71-80", "--every", 10, "--pictures", 10
    grid = "--stages", "10,40", "--min-feature-size", ".3,7", "--scoring", "mota", "--all-frames"
    assert run("search", site_directory, *FAST_FLAGS, *frames, *grid, "-o", tmp_path / "out") == 0
    out, err = capsys.readouterr()
    assert "2 of 5 candidates failed: min_feature_size" in err
    assert "also trained on" not in err
    rows = read_table(tmp_path / "out/results.csv")
    candidates = [(row["min_feature_size"], row["n_stages"], row["is_default"]) for row in rows]
    expected = [(size, stages, "False") for size in ("0.3", "7.0") for stages in ("10", "40")]
    assert candidates == [*expected, ("0.1", "152", "True")]
    (row,) = (row for row in rows if row["is_chosen"] == "True")
    assert int(row["n_stages"]) == load_detector(tmp_path / "out/best.npz").n_stages
    assert min(float(row["ap"]), float(row["test_accuracy"])) > 0.5
    assert f"{float(row['mota']):.3f}" in next(line for line in out.splitlines() if "chosen" in line)
    assert "test set" in out
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    plots = b"".join(map(base64.b64decode, re.findall(r"svg\+xml;base64,([^\"]+)", page))).decode()
    for label in ("false positive rate", "accuracy on patches", "rejection threshold", "relative work", "recall"):
        assert label in plots
    assert all(text in page for text in ("Tuning", "Test scores", "Worst false negatives"))
    assert "training data" in get_error_line(
        capsys, "search", site_directory, *FAST_FLAGS, *frames, *grid, "--every", 6, "-o", tmp_path / "out"
    )


def test_folds_of_images_whose_class_name_stays_text(tmp_path):
    save_dataset(draw_rings(10, 0, ("<b>$ring",)), tmp_path / "rings", "coco")
    grid = "--stages", 4, "--samples", 100, "--min-feature-size", 0.5
    assert run("search", tmp_path / "rings", *FAST_FLAGS, *grid, "--folds", 2, "-o", tmp_path / "out") == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "on 2 folds" in page
    assert "The cascade for &lt;b&gt;$ring" in page


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--stages", "5;6"], "--stages takes whole numbers"),
        (["--param", "depth"], "--param takes"),
        (["--param", "width=1"], "no parameter 'width'"),
        (["--param", "n_stages=1", "--stages", "2"], "given twice"),
        (["--folds", 2, "--val-frames", "1-5"], "not both"),
        (["--frames", "1-20"], "too few labelled images"),
        (["--stages", 0], "every candidate failed"),
        (["--test-frames", "x"], "--test-frames takes"),
        (["--test-frames", "9000-9001"], "lies in --test-frames"),
        (["--val-frames", "41-70", "--test-frames", "66-80"], "5 test images are also used"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(site_directory, tmp_path, capsys, flags, cause):
    assert cause in get_error_line(capsys, "search", site_directory, *flags, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()

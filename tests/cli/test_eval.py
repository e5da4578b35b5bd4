import json

import numpy as np
import pytest

from sitecascade.cli import main
from sitecascade.io.images import write_image
from sitecascade.io.video import VideoWriter
from tests import media
from tests.cli import commands


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """One object in frames 1 to 4. It is detected 2 pixels off in the first three, and frame 2 has a false positive."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.txt").write_text("".join(f"{frame},1,11,11,20,20,1,-1,-1,-1\n" for frame in (1, 2, 3, 4)))
    rows = [f"{frame},7,13,11,20,20,0.9,-1,-1,-1\n" for frame in (1, 2, 3)] + ["2,8,41,31,20,20,0,-1,-1,-1\n"]
    (tmp_path / "predictions.txt").write_text("".join(rows))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"tp": 3, "fp": 1, "fn": 1, "mota": 0.5, "tl": 0.75, "false_tracks": 1}),
        (["--frames", "3-4"], {"tp": 1, "fp": 0, "fn": 1}),
        (["--iou", "0.9"], {"tp": 0, "ap": 0}),
        (["--min-confidence", "0.5"], {"precision": 1, "mota": 0.75}),
    ],
)
def test_json_holds_the_scores(capsys, flags, expected):
    assert main(["eval", "truth.txt", "predictions.txt", "--json", *flags]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert {key: scores[key] for key in expected} == expected


def test_the_tables_name_each_score(capsys):
    assert main(["eval", "truth.txt", "predictions.txt"]) == 0
    assert {"precision", "AP50", "MOTA", "IDF1", "HOTA", "AOS", "CER", "TL", "0.750"} <= {
        *capsys.readouterr().out.split()
    }


def test_an_empty_result_file_false_negatives_everything(tmp_path, capsys):
    (tmp_path / "predictions.txt").write_text("")
    assert main(["eval", "truth.txt", "predictions.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["fn"] == 4


def test_the_report_shows_errors_from_the_video(tmp_path):
    with VideoWriter("clip.mp4", 25) as writer:
        for _ in range(4):
            writer.write(np.zeros((64, 96, 3), np.uint8))
    assert main(["eval", "truth.txt", "predictions.txt", "--report", "r.html", "--images", "clip.mp4"]) == 0
    html = (tmp_path / "r.html").read_text()
    assert html.count("data:image/jpeg") == 2
    assert all(text in html for text in ("<figcaption>frame 4", "<figcaption>frame 2", "Paths, with", "tracked as"))


def test_without_pixels_the_report_lists_the_errors(tmp_path, capsys):
    assert main(["eval", "truth.txt", "predictions.txt", "--report", "r.html"]) == 0
    assert "--images" in capsys.readouterr().err
    assert "<td>frame 4</td>" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.txt"], "absent.txt"),
        (["predictions.txt", "--frames", "50-60"], "no labelled image or frame in 50-60"),
        (["predictions.txt", "--iou", "0"], "iou must be above 0"),
        (["predictions.txt", "--report", "predictions.txt"], "also an input"),
        (["predictions.txt", "--report", "r.html", "--images", "absent.mp4"], "absent.mp4"),
    ],
)
def test_an_invalid_argument_gives_one_error_line(capsys, arguments, cause):
    assert main(["eval", "truth.txt", *arguments]) != 0
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_a_report_does_not_repeat_the_warnings_about_the_labels(tmp_path, capsys):
    with VideoWriter(tmp_path / "video.mp4", 25) as writer:
        for _ in range(4):
            writer.write(np.zeros((64, 64, 3), np.uint8))
    with (tmp_path / "truth.txt").open("a") as file:
        file.write("4,2,31,31,-9,-9,1,-1,-1,-1\n")
    assert main(["eval", "truth.txt", "predictions.txt", "--report", "page.html", "--images", "video.mp4"]) == 0
    assert capsys.readouterr().err.count("warning: truth.txt") == 1


def test_class_numbers_are_scored_against_names_only_with_a_mapping(tmp_path, capsys):
    header = "frame,class,xmin,ymin,xmax,ymax\n"
    (tmp_path / "truth.csv").write_text(header + "1,worker,10,10,30,30\n1,truck,100,10,160,50\n")
    (tmp_path / "predictions.txt").write_text("1,-1,11,11,20,20,0.9,2,-1,-1\n1,-1,101,11,60,40,0.9,1,-1,-1\n")
    assert main(["eval", "truth.csv", "predictions.txt"]) != 0
    assert "--class-names" in capsys.readouterr().err
    assert main(["eval", "truth.csv", "predictions.txt", "--json", "--class-names", "2=worker, 1=truck"]) == 0
    assert json.loads(capsys.readouterr().out)["ap50"] == 1


@pytest.mark.parametrize("source", ["set/truth.json", "set"])
def test_detect_on_a_coco_set_writes_a_results_list_with_its_ids(tmp_path, capsys, source):
    (tmp_path / "set").mkdir()
    (tmp_path / "red.npz").touch()
    for name in "ab":
        write_image(tmp_path / "set" / f"{name}.png", media.numbered(0))
    truth = {
        "images": [{"id": 9, "file_name": "a.png"}, {"id": 0, "file_name": "b.png"}],
        "categories": [{"id": 2, "name": "other"}, {"id": 5, "name": "square"}],
        "annotations": [{"id": 1 + n, "image_id": n, "category_id": 5, "bbox": [0, 16, 24, 24]} for n in (0, 9)],
    }
    (tmp_path / "set" / "truth.json").write_text(json.dumps(truth))
    assert commands.run("detect", "red.npz", source, "-o", "results.json", "--jobs", "1") == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert [(result["image_id"], result["category_id"]) for result in results] == [(9, 5), (9, 7), (0, 5), (0, 7)]
    assert main(["eval", "set/truth.json", "results.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ap50"] == 1

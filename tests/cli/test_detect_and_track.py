import json
import shutil
import threading

import cv2
import pytest

from sitecascade.core.detections import Detections
from sitecascade.io.video import read_video
from tests import media
from tests.cli.commands import get_error_line, parse_box, read_table, run, start_process

SQUARE = [0, 16, 24, 40]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return media.write_awkward_videos(tmp_path_factory.mktemp("videos"))


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images").mkdir()
    for index in range(1, 13):
        cv2.imwrite(f"images/{index}.png", media.numbered(index))
    return tmp_path / "images"


def read_frame_numbers(path):
    return sorted({int(row["frame"]) for row in read_table(path)})


@pytest.mark.parametrize("command", ["detect", "track"])
def test_every_awkward_video_in_one_call(videos, tmp_path, capsys, command):
    names = [*media.INTACT, *media.CORRUPT, *media.UNREADABLE[:2], "missing.mp4"]
    for index, name in enumerate(names):
        (tmp_path / str(index)).mkdir()
        if name != "missing.mp4":
            shutil.copy(videos / name, tmp_path / str(index))
    assert run(command, "red.npz", *(f"{i}/{name}" for i, name in enumerate(names)), "-o", "out/{name}.csv") == 1
    lines = capsys.readouterr().err.splitlines()
    for index, name in enumerate(names):
        stem = name.rpartition(".")[0]
        outputs = [path for path in (tmp_path / "out").iterdir() if path.stem in (stem, f"{index}_{stem}")]
        errors = [line for line in lines if line.startswith(f"error: {index}/{name}: ")]
        if name in media.INTACT:
            assert (errors, read_frame_numbers(*outputs)[-1]) == ([], media.INTACT[name])
        elif name in media.CORRUPT:
            assert "corrupt after frame" in errors[0]
            assert len(read_frame_numbers(*outputs)) >= (70 if name.startswith("corrupt") else 45)
        else:
            assert (len(errors), outputs) == (1, [])


@pytest.mark.parametrize(("name", "square"), [("clean.mp4", SQUARE), ("rotated90.mp4", [80, 0, 104, 24])])
def test_boxes_are_in_the_pixels_as_displayed(videos, name, square):
    assert run("detect", "red.npz", videos / name, "--classes", "square", "--frames", "3-5", "-o", "d.csv") == 0
    assert [(row["frame"], row["class"], parse_box(row)) for row in read_table("d.csv")] == [
        (frame, "square", pytest.approx(square, abs=1)) for frame in "345"
    ]


def test_corruption_counts_only_within_the_requested_frames(videos, capsys):
    assert run("detect", "red.npz", videos / "corrupt_clean.mp4", "--frames", "1-20", "-o", "d.csv") == 0
    assert "corrupt" in get_error_line(
        capsys, "detect", "red.npz", videos / "corrupt_clean.mp4", "--frames=1-90", "-o", "d.csv"
    )
    assert read_frame_numbers("d.csv")[-1] == 90


@pytest.mark.parametrize("name", ["odd.avi", "size_change.ts", "vfr.mp4"])
def test_the_rendered_video_has_every_frame_at_its_time(videos, name):
    assert run("track", "red.npz", videos / name, "--render", "r.mp4", "-o", "t.txt") == 0
    source, rendered = list(read_video(videos / name)), list(read_video("r.mp4"))
    assert [frame.time for frame in rendered] == pytest.approx([frame.time for frame in source], abs=1e-3)
    assert cv2.absdiff(rendered[9].image[90:115, 119:122], source[9].image[90:115, 119:122]).mean() > 15


def test_detecting_on_every_third_frame_still_tracks_on_all(videos, monkeypatch):
    indices = []
    detect = media.RedDetector.__call__
    monkeypatch.setattr(
        media.RedDetector, "__call__", lambda *args: indices.append(media.decode_index(args[1])) or detect(*args)
    )
    assert run("track", "red.npz", videos / "clean.mp4", "--every", 3, "--frames", "20-30", "-o", "t.csv") == 0
    assert indices == list(range(0, 30, 3))
    assert read_frame_numbers("t.csv") == list(range(20, 31))


@pytest.mark.parametrize(("flags", "tracked"), [([], 1), (["--min-confidence", 0.3], 2), (["--min-confidence", 0], 1)])
def test_tracks_start_at_the_operating_point_or_the_requested_confidence(videos, monkeypatch, flags, tracked):
    monkeypatch.setattr(media.RedDetector, "min_confidence_", 0.8)
    assert run("track", "red.npz", videos / "clean.mp4", "--frames", "40-50", *flags, "-o", "t.csv") == 0
    assert len({row["id"] for row in read_table("t.csv")}) == tracked


def test_a_directory_of_frames_is_tracked_at_the_given_rate(images):
    assert run("track", "red.npz", images, "--fps", 5, "--classes", "square", "-o", "t.csv") == 0
    last = read_table("t.csv")[-1]
    assert (last["frame"], float(last["time"]), parse_box(last)) == ("12", 2.2, pytest.approx(SQUARE, abs=0.5))


def test_a_bad_image_is_named_and_the_others_are_processed(images, tmp_path, capsys):
    (images / "5.png").write_bytes(b"")
    assert run("detect", "red.npz", images, "--min-confidence", 0.7, "--render", "drawn", "-o", "d.json") == 1
    assert "5.png" in capsys.readouterr().err
    document = json.loads((tmp_path / "d.json").read_text())
    names = [f"{index}.png" for index in range(1, 13) if index != 5]
    assert [image["file_name"] for image in document["images"]] == names
    assert [annotation["bbox"] for annotation in document["annotations"]] == [[0, 16, 24, 24]] * 11
    assert {path.name for path in (tmp_path / "drawn").iterdir()} == set(names)


@pytest.mark.parametrize("safe", [False, True])
def test_a_detector_runs_on_several_threads_only_if_it_is_thread_safe(images, monkeypatch, safe):
    threads = set()
    barrier = threading.Barrier(2 if safe else 1, timeout=60)

    def detect(*_):
        threads.add(threading.current_thread())
        barrier.wait()
        return Detections()

    monkeypatch.setattr(media.RedDetector, "__call__", detect)
    monkeypatch.setattr(media.RedDetector, "thread_safe", safe, raising=False)
    assert run("detect", "red.npz", images, "--jobs", 2, "-o", "d.txt") == 0
    assert len(threads) == (2 if safe else 1)


def test_tiles_give_boxes_in_the_whole_image(images):
    assert run("detect", "red.npz", images / "1.png", "--tiles", "2x2", "--classes", "square", "-o", "d.csv") == 0
    assert [parse_box(row) for row in read_table("d.csv")] == [SQUARE]


def test_a_data_set_is_an_input_and_its_labels_are_no_output(images, capsys):
    labels = {"images": [{"id": 1, "file_name": "images/3.png"}], "categories": [], "annotations": []}
    (images.parent / "set.json").write_text(json.dumps(labels))
    assert run("detect", "red.npz", "set.json", "-o", "d.csv") == 0
    assert {row["image"] for row in read_table("d.csv")} == {"images/3.png"}
    capsys.readouterr()
    assert run("detect", "red.npz", ".", "-o", "set.json") == 1
    assert "also an input" in capsys.readouterr().err
    assert json.loads((images.parent / "set.json").read_text()) == labels


def test_stored_detections_are_tracked_into_zones(tmp_path):
    rows = [f"{frame},-1,{4 * frame},50,20,20,0.9\n" for frame in [*range(1, 61), 2_000_000] if frame != 20]
    (tmp_path / "d.txt").write_text("".join(rows))
    zone = {"name": "pit", "polygon": [[150, 0], [200, 0], [200, 100], [150, 100]]}
    (tmp_path / "z.json").write_text(json.dumps({"zones": [zone]}))
    assert (
        run("track", "--detections", "d.txt", "--fps", 10, "--zones", "z.json", "--events", "e.jsonl", "-o", "t.csv")
        == 0
    )
    walk = [row for row in read_table("t.csv") if int(row["frame"]) <= 60]
    assert {row["id"] for row in walk} == {"1"}
    assert float(walk[-1]["vx"]) == pytest.approx(40, abs=2)
    events = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [event["type"] for event in events] == ["approach", "enter", "leave"]


def test_stored_detections_can_be_drawn_on_their_video(videos):
    assert run("detect", "red.npz", videos / "short.mp4", "-o", "d.json") == 0
    assert run("track", "--detections", "d.json", videos / "short.mp4", "--render", "r.mp4", "-o", "t.csv") == 0
    assert len(list(read_video("r.mp4"))) == 10
    assert {row["class"] for row in read_table("t.csv")} == {"square", "corner"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("track red.npz missing.mp4 -o old.txt --render old.mp4", "missing.mp4: no such file"),
        ("detect red.npz missing.jpg -o old.txt", "missing.jpg: no such file"),
        ("detect missing.npz clip.mp4 -o old.txt", "missing.npz: no such file"),
        ("track broken.npz clip.mp4 -o old.txt --render old.mp4", "broken.npz"),
        ("detect clip.mp4 red.npz -o old.txt", "not a model"),
        ("track red.npz clip.mp4 -o old.txt --render clip.mp4", "also an input"),
        ("track red.npz clip.mp4 -o old.txt --render link.mp4", "also an input"),
        ("track --detections old.txt --fps 5 -o old.txt", "also an input"),
        ("track red.npz clip.mp4 -o old.txt --events old.txt", "two outputs"),
        ("track red.npz clip.mp4 -o old.txt --zones old.json --render old.mp4", "old.json"),
        ("track red.npz clip.mp4 -o old.txt --render nowhere/r.mp4", "nowhere does not exist"),
        ("track red.npz clip.mp4 -o old.mp4", "must end in .txt"),
        ("track red.npz clip.mp4 link.mp4 -o old.txt", "{name}.txt"),
        ("track red.npz clip.mp4 -o old.txt --frames 11-20 --render old.mp4", "ends before frame 11"),
        ("track red.npz clip.mp4 -o old.txt --classes crane", "square, corner"),
        ("track red.npz 0 -o old.txt --offline", "needs a recorded video"),
        ("track red.npz clip.mp4 -o old.txt --fps 0", "fps"),
        ("detect red.npz clip.mp4 -o old.txt --tiles 3", "3x2"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(videos, tmp_path, capsys, arguments, cause):
    shutil.copy(videos / "short.mp4", "clip.mp4")
    (tmp_path / "link.mp4").hardlink_to("clip.mp4")
    for name in ("old.txt", "old.mp4", "old.json", "broken.npz"):
        (tmp_path / name).write_text("1,-1,5,5,9,9,1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in get_error_line(capsys, *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_many_images_give_a_cascade_the_same_files_on_any_number_of_cores(default_model, unseen_site, tmp_path):
    (tmp_path / "many").mkdir()
    for index in range(1, 18):
        cv2.imwrite(f"many/{index}.jpg", unseen_site.frame(index).image)
    (tmp_path / "many/9.jpg").write_text("no image")
    for jobs in "13":
        process = start_process("detect", default_model, "many", "--jobs", jobs, "--render", jobs, "-o", f"{jobs}.csv")
        assert process.communicate(timeout=120)[1].count("9.jpg: not an image") == 1
        assert process.returncode == 1
    assert len(frames := read_table("1.csv")) > 16
    assert read_table("3.csv") == frames
    drawings = [{path.name: path.read_bytes() for path in (tmp_path / jobs).iterdir()} for jobs in "13"]
    assert len(drawings[0]) == 16
    assert drawings[1] == drawings[0]

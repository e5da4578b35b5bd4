import json
import time
from contextlib import closing

import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset
from sitecascade.io.images import write_image
from sitecascade.labelling.session import open_session
from tests import media

FIRST_BOX = {"xyxy": [1.5, 16, 24, 40], "class_id": 0, "ignore": False}
SECOND_BOX = {"xyxy": [60, 60, 90, 90], "class_id": 0, "ignore": True}


def add_box(session, number, box):
    return session.apply_action("edit-boxes", {"frame": number, "removed": [], "added": [box]})


def test_only_finished_frames_are_exported_and_a_session_resumes(clip, trained_sets, tmp_path):
    directory = tmp_path / "labels"
    with closing(open_session(clip, directory)) as session:
        for number, box in [(30, FIRST_BOX), (30, SECOND_BOX), (30, FIRST_BOX), (7, FIRST_BOX)]:
            add_box(session, number, box)
        session.apply_action("finish-frame", {"frame": 30})
        with pytest.raises(InputError, match="in use"):
            open_session(clip, directory)
    ((sample, image),) = load_dataset(directory).images()
    assert (sample.frame, media.decode_index(image), sample.labels.ignore.tolist()) == (30, 29, [False, True])
    with closing(open_session(clip, directory)) as session:
        state = session.get_state(7)
        assert (state["frame"]["status"], state["frame"]["boxes"]) == ("draft", [FIRST_BOX])
        assert session.get_state(30)["frame"]["boxes"] == [FIRST_BOX, SECOND_BOX]
    with pytest.raises(InputError, match="other frames"):
        open_session(media.encode(tmp_path / "other.mp4", 10), directory)


def test_an_interrupted_export_is_repeated(clip, trained_sets, tmp_path, monkeypatch):
    with closing(open_session(clip, tmp_path / "labels")) as session, monkeypatch.context() as patch:
        session.apply_action("finish-frame", {"frame": 3})
        patch.setattr("sitecascade.labelling.project.save_dataset", lambda *_, **__: tmp_path.write_text(""))
        with pytest.raises(OSError):
            add_box(session, 3, SECOND_BOX)
    open_session(clip, tmp_path / "labels").close()
    assert load_dataset(tmp_path / "labels")[0].labels.xyxy.tolist() == [SECOND_BOX["xyxy"]]


def test_changes_to_the_zones_file_are_kept(clip, trained_sets, tmp_path):
    open_session(clip, tmp_path / "labels").close()
    zone = {"name": "pit", "polygon": [[0, 0], [40, 0], [40, 30]], "hazard": False, "time_limit": 5}
    (tmp_path / "labels/zones.json").write_text(json.dumps({"zones": [zone]}))
    open_session(clip, tmp_path / "labels").close()
    assert json.loads((tmp_path / "labels/zones.json").read_text())["zones"] == [zone]


def test_a_directory_with_other_files_is_rejected(clip, tmp_path):
    with pytest.raises(InputError, match="neither empty"):
        open_session(clip, tmp_path)


def test_requests_need_the_token_the_host_and_valid_values(served):
    httpx = pytest.importorskip("httpx")
    url = served[0].url
    edit = {"frame": 1, "removed": [], "added": [FIRST_BOX]}
    with httpx.Client(trust_env=False) as client:
        assert url.startswith("http://127.0.0.1:") and client.get(url).status_code == 200
        assert client.get(url[:-2] + "/api/state").status_code == 403
        assert client.get(url, headers={"Host": "example.test"}).status_code == 403
        assert client.post(url + "api/edit-boxes", json=edit, headers={"Origin": "null"}).status_code == 403
        assert client.get(url + "static/..%2Fserver.py").status_code == 404
        for change in [{"frame": 41}, {"added": [FIRST_BOX | {"class_id": 1}]}, {"added": None}]:
            assert client.post(url + "api/edit-boxes", json=edit | change).status_code == 400
        assert client.get(url + "api/state").json()["frames"] == []


@pytest.mark.parametrize("kind", ["video", "frames", "images"])
def test_labels_return_to_their_source(clip, trained_sets, tmp_path, kind):
    source = clip if kind == "video" else tmp_path / "source"
    if kind != "video":
        source.mkdir()
        for index in range(4):
            write_image(source / f"{index}.png", media.numbered(0, (160 + index * (kind == "images"), 120)))
    with closing(open_session(source, tmp_path / "labels", fps=7)) as session:
        session.apply_action("finish-frame", {"frame": 3, "prelabels": [FIRST_BOX]})
    open_session(source, tmp_path / "labels").close()
    data = load_dataset(tmp_path / "labels")
    assert data[0].labels.xyxy.tolist() == [FIRST_BOX["xyxy"]]
    if kind == "images":
        assert (data.video, data[0].read().shape) == (None, (120, 162, 3))
    else:
        assert (data.video.path, data.video.fps, data[0].frame) == (source, 7, 3)


def test_a_teacher_prelabels_frames(clip, trained_sets, tmp_path, monkeypatch):
    for module in ("session", "workers"):
        monkeypatch.setattr(f"sitecascade.labelling.{module}.load_detector", lambda *_, **__: media.RedDetector())
    with closing(open_session(clip, tmp_path / "labels", teacher=clip, classes=["square"])) as session:
        deadline = time.monotonic() + 120
        while (frame := session.get_state(5)["frame"])["is_predicting"] and time.monotonic() < deadline:
            time.sleep(0.05)
    assert frame["prelabel_source"] == "teacher"
    assert [box["xyxy"] for box in frame["boxes"]] == [pytest.approx([0, 16, 24, 40], abs=2)]

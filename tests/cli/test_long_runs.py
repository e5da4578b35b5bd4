"""Live sources, signals and clusters, with real processes and sockets on loopback."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from sitecascade.io.video import read_video
from tests import media
from tests.cli.commands import ENVIRONMENT, get_error_line, run, start_process


def read_last_frame_number(path):
    return int(path.read_text().splitlines()[-1].split(",")[0]) if path.exists() and path.stat().st_size else 0


def wait_until(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_live_run_leaves_complete_files_however_it_ends(tmp_path, signal_number):
    tracks, video = tmp_path / "t.txt", tmp_path / "r.mp4"
    with (
        media.Camera() as camera,
        start_process("track", "red.npz", camera.url, "-o", tracks, "--render", video) as process,
    ):
        try:
            wait_until(lambda: tracks.exists() and tracks.read_text().count("\n") > 60, process)
            if signal_number == signal.SIGTERM:  # across one outage, and ended during another
                camera.stop()
                last_number = read_last_frame_number(tracks)
                camera.start()
                wait_until(lambda: read_last_frame_number(tracks) > last_number + 25, process)
                camera.stop()
            process.send_signal(signal_number)
            time.sleep(0.005)
            process.send_signal(signal_number)  # as `timeout` does
            messages = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode in (-signal_number, 128 + signal_number)
    assert camera.password not in messages
    assert "Traceback" not in messages
    assert ("Stopped. Wrote" in messages) == (signal_number != signal.SIGKILL)
    assert ("connected again" in messages) == (signal_number == signal.SIGTERM)
    assert {row.count(",") for row in tracks.read_text().splitlines()} == {9}
    assert tracks.read_text().endswith("\n")
    written = len({row.split(",")[0] for row in tracks.read_text().splitlines()})
    assert len(list(read_video(video))) >= written - (25 if signal_number == signal.SIGKILL else 0)


def test_two_cameras_run_at_once_even_with_one_job(tmp_path, monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(media.RedDetector, "for_video", lambda self: (barrier.wait(), self)[1], raising=False)
    monkeypatch.setattr(media.RedDetector, "with_min_confidence", lambda self, _: self, raising=False)
    with media.Camera() as one, media.Camera() as other:
        assert run("track", "red.npz", one.url, other.url, "--jobs", 1, "--frames", "1-20", "-o", tmp_path) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["stream1.txt", "stream2.txt"]


def test_a_rejected_login_gets_one_line_without_the_password(tmp_path, capsys):
    with media.Camera() as camera:
        line = get_error_line(capsys, "track", "red.npz", camera.url.replace("-pw", "-typo"), "-o", tmp_path / "t.txt")
    assert "401" in line
    assert "s3cret" not in line


def test_a_cluster_without_the_files_writes_what_a_local_run_does(tmp_path, monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    for directory in ("client", "worker"):
        (tmp_path / directory).mkdir()
    monkeypatch.chdir(tmp_path / "client")
    monkeypatch.setattr("sitecascade.jobs.cluster._CHUNK_BYTES", 5000)
    whole = media.encode(Path("whole.mkv"), 60).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 2])
    Path("zones.json").write_text('{"zones": [{"name": "pit", "polygon": [[0, 0], [60, 0], [60, 60], [0, 60]]}]}')

    def run_track(directory, *more):
        arguments = (
            "cut.mkv",
            "missing.mkv",
            "whole.mkv",
            "--zones",
            "zones.json",
            "--events",
            directory,
            "--render",
            directory,
        )
        assert run("track", "red.npz", *arguments, "-o", directory, *more) == 1
        errors = sorted(line for line in capsys.readouterr().err.splitlines() if line.startswith("error"))
        return [line.replace(directory, "") for line in errors], {
            p.name: p.read_bytes() for p in Path(directory).iterdir()
        }

    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--nthreads", "2", "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=tmp_path / "worker", env=ENVIRONMENT) as worker:
            try:
                cluster.wait_for_workers(1, timeout=120)
                errors, files = run_track("remote", "--scheduler", cluster.scheduler_address)
            finally:
                worker.kill()
    assert (len(errors), len(files)) == (2, 6)
    assert b"enter" in files["whole.jsonl"]
    assert (errors, files) == run_track("local")


def test_an_outage_is_logged_while_it_lasts_and_a_restart_continues_the_log(tmp_path):
    log_path = tmp_path / "e.jsonl"
    (tmp_path / "z.json").write_text('{"zones": [{"name": "pit", "polygon": [[100, 80], [160, 80], [160, 120]]}]}')
    flags = "--zones", tmp_path / "z.json", "--events", log_path, "-o", tmp_path / "t.txt"

    def has_event(event_type):
        return log_path.exists() and f'"{event_type}"' in log_path.read_text()

    with media.Camera() as camera:
        with start_process("track", "red.npz", camera.url, *flags) as process:
            try:
                wait_until(lambda: has_event("enter") and any(tmp_path.glob("t.reference-*.png")), process)
                camera.stop()
                wait_until(lambda: has_event("camera_fault"), process)
                camera.start()
                wait_until(lambda: has_event("camera_recovered"), process)
            finally:
                process.kill()
        assert run("track", "red.npz", camera.url, "--frames", "1-20", *flags) == 0
    events = [json.loads(line) for line in log_path.read_text().splitlines()]
    assert [(event["type"], event.get("cause")) for event in events if event["run"] == 1][:3] == [
        ("enter", None),
        ("camera_fault", "gap"),
        ("camera_recovered", "gap"),
    ]
    assert (events[-1]["type"], events[-1]["run"]) == ("enter", 2)
    assert events[-1]["timestamp"] > events[0]["timestamp"]

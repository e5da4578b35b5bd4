"""`sitecascade label` as a process, with its real worker processes."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from sitecascade.io.datasets import load_dataset

httpx = pytest.importorskip("httpx")
pytest.importorskip("starlette")

TIMEOUT_SECONDS = 120
BOX = {"xyxy": [2, 16, 24, 40], "class_id": 0, "ignore": False}


@contextmanager
def serve_until_killed(clip, output_directory):
    """Yield an HTTP client of the command, then send it SIGKILL and wait until its workers have exited too."""
    command = [sys.executable, "-m", "sitecascade", "label", clip, "-o", output_directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
                yield client
        finally:
            process.kill()
        process.communicate(timeout=TIMEOUT_SECONDS)  # the workers hold the pipe open while they run


def test_a_killed_command_leaves_no_worker_and_resumes(clip, tmp_path):
    with serve_until_killed(clip, tmp_path / "labels") as client:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (state := client.get("api/state").json())["is_selecting"] and time.monotonic() < deadline:
            time.sleep(0.1)
        assert state["next_frame"] and not state["model"]["error"]
        for number in (7, 30):
            client.post("api/edit-boxes", json={"frame": number, "removed": [], "added": [BOX]}).raise_for_status()
        client.post("api/finish-frame", json={"frame": 30}).raise_for_status()
    (sample,) = load_dataset(tmp_path / "labels")
    assert (sample.frame, sample.labels.xyxy.tolist()) == (30, [BOX["xyxy"]])
    with serve_until_killed(clip, tmp_path / "labels") as client:
        state = client.get("api/state?frame=7").json()
    assert [(frame["number"], frame["status"]) for frame in state["frames"]] == [(7, "draft"), (30, "done")]
    assert state["frame"]["boxes"] == [BOX]
    assert state["model"]["is_training"]

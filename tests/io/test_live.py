import logging
import shutil
import ssl
import subprocess
import threading
import time
import traceback
from itertools import islice

import cv2
import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.io import live
from sitecascade.io.connections import ReceivedFrame, StreamConnector
from sitecascade.io.live import LiveVideo
from sitecascade.io.video import read_video
from tests import media


def get_true_times(frames, fps=25):
    return [(media.decode_index(frame.image) - media.decode_index(frames[0].image)) / fps for frame in frames]


def serve_file(path, has_length=True, tls_context=None):
    def send_response(handler):
        handler.send_response(200)
        if has_length:
            handler.send_header("Content-Length", path.stat().st_size)
        handler.end_headers()
        handler.wfile.write(path.read_bytes())

    return media.serve_http(send_response, tls_context)


@pytest.mark.parametrize(
    ("kind", "muxer_options"), [("mpegts", {}), ("mp4", {"movflags": "frag_keyframe+empty_moov"})], ids=["ts", "fmp4"]
)
def test_an_outage_is_reported_and_leaves_a_gap_across_a_change_of_resolution(caplog, kind, muxer_options):
    caplog.set_level(logging.INFO)
    frames, stalls = [], []
    with media.Camera(kind, **muxer_options) as camera:
        for frame in LiveVideo(camera.url, on_stall=lambda time: stalls.append((time, threading.current_thread()))):
            frames.append(frame)
            if len(frames) == 5:
                camera.stop()
                camera.render_frame = lambda index: media.numbered(index, (320, 240))
                threading.Timer(1.0, camera.start).start()
            if len(frames) > 5 and frames[-5].image.shape[0] == 240:
                break
    true_times = get_true_times(frames)
    gap_index = np.argmax(np.diff(true_times))
    assert true_times[gap_index + 1] - true_times[gap_index] >= 1
    assert [frame.time for frame in frames] == pytest.approx(true_times, abs=0.6)
    assert [(frame.number - frames[0].number) / 25 for frame in frames] == pytest.approx(true_times, abs=0.6)
    stall_times, threads = zip(*stalls, strict=True)
    assert sum(time > frames[gap_index].time for time in stall_times) >= 2
    assert set(threads) == {threading.current_thread()}
    assert "connecting again" in caplog.text
    assert camera.password not in caplog.text


@pytest.mark.parametrize(("kind", "fps"), [("mpegts", 25), ("mpjpeg", 10)])
def test_a_slow_consumer_gets_the_newest_frame_with_its_true_time(kind, fps):
    frames = []
    with media.Camera(kind, fps=fps) as camera:
        video = LiveVideo(camera.url)
        for frame in islice(video, 4):
            frames.append(frame)
            time.sleep(0.5)
    assert video.dropped >= fps * 0.8
    assert np.diff(get_true_times(frames, fps)).min() >= 0.25
    assert [frame.time - frames[0].time for frame in frames] == pytest.approx(get_true_times(frames, fps), abs=0.3)


def test_mjpeg_in_bursts_gets_even_times_and_a_measured_rate():
    def send_bursts(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
        handler.end_headers()
        start_time = time.monotonic()
        for burst_index in range(8):
            jpegs = [cv2.imencode(".jpg", media.numbered(5 * burst_index + index))[1].tobytes() for index in range(5)]
            header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            time.sleep(max(start_time + burst_index / 2 - time.monotonic(), 0))
            handler.wfile.write(b"".join(header % len(jpeg) + jpeg + b"\r\n" for jpeg in jpegs))

    with media.serve_http(send_bursts) as url:
        video = LiveVideo(url)
        frames = list(islice(video, 35))
    assert [media.decode_index(frame.image) for frame in frames] == list(range(35))
    assert video.fps == pytest.approx(10, rel=0.15)
    assert np.diff([frame.time for frame in frames]) == pytest.approx(0.1, abs=0.04)


def test_the_retry_delay_grows_to_a_maximum(monkeypatch):
    attempt_times = []

    def yield_one_frame_then_fail(_):
        attempt_times.append(time.monotonic())
        if len(attempt_times) > 1:
            raise InputError("Connection refused")
        yield ReceivedFrame(media.numbered(0), 0.0, 25.0)

    monkeypatch.setattr(StreamConnector, "receive_frames", yield_one_frame_then_fail)
    monkeypatch.setattr(live, "_MIN_RETRY_DELAY_SECONDS", 0.005)
    monkeypatch.setattr(live, "_MAX_RETRY_DELAY_SECONDS", 0.04)
    with pytest.raises(InputError, match=r"timed out after 0\.8 s.*refused"):
        list(LiveVideo("rtsp://127.0.0.1/mocked", give_up_after=0.8))
    assert min(np.diff(attempt_times)[2:]) >= 0.04
    assert len(attempt_times) > 9  # unbounded doubling would make 8


def test_the_error_for_a_wrong_password_does_not_contain_it():
    with media.Camera() as camera, pytest.raises(InputError, match="401") as caught:
        read_video(camera.url.replace("-pw", "-typo"))
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("name", "has_length"),
    [("a.mp4", True), ("a.mp4", False), ("a.ts", True), ("a.ts", False), ("a.mkv", False), ("a.h264", True)],
)
def test_a_recording_is_read_once_and_completely_without_range_requests(tmp_path, name, has_length):
    path = media.encode(tmp_path / name, 80, **({"movflags": "faststart"} if name == "a.mp4" else {}))
    with serve_file(path, has_length) as url:
        frames = list(islice(read_video(url), 100))
    assert [media.decode_index(frame.image) for frame in frames] == list(range(80))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(80) / 25, abs=1e-3)


def test_a_recording_waits_for_a_slow_consumer(tmp_path):
    with serve_file(media.encode(tmp_path / "a.ts", 80)) as url:
        video = LiveVideo(url)
        time.sleep(0.6)
        assert [frame.number for frame in video.up_to(70)] == list(range(1, 71))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_self_signed_certificate_is_named_and_can_be_trusted(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out camera.pem"
    arguments = [*command.split(), "-subj", "/CN=camera", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "camera.pem", tmp_path / "key.pem")
    with serve_file(media.encode(tmp_path / "a.ts", 10), tls_context=context) as url:
        with pytest.raises(InputError, match=r"self.signed certificate.*ca_file") as caught:
            LiveVideo(url)
        assert "KEY" not in str(caught.value)
        with pytest.raises(InputError, match="no PEM certificate"):
            LiveVideo(url, ca_file=tmp_path / "key.pem")
        assert len(list(read_video(url, ca_file=tmp_path / "camera.pem"))) == 10


class FakeCapture:
    """Camera 0 returns three frames each time that it is opened."""

    def __init__(self, index):
        self.index = index
        self.remaining_count = 3

    def isOpened(self):
        return self.index == 0

    def get(self, _):
        return 30.0

    def read(self):
        time.sleep(1 / 30)
        self.remaining_count -= 1
        return (True, media.numbered(0)) if self.remaining_count >= 0 else (False, None)

    def release(self):
        pass


def test_a_camera_index_is_reopened_after_a_failure(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", FakeCapture)
    with pytest.raises(InputError, match="camera 1: there is no such camera"):
        LiveVideo(1)
    video = LiveVideo("0")
    times = [frame.time for frame in islice(video, 5)]
    assert (video.fps, video.size) == (30, media.SIZE)
    assert max(np.diff(times)) >= 0.25

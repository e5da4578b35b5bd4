from pathlib import Path

import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.images import read_image
from sitecascade.io.urls import redact_url
from sitecascade.io.video import VideoWriter, read_video


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://admin:hunter2@cam:554/h264", "rtsp://***@cam:554/***"),
        ("rtmp://host/live/KEY: refused", "rtmp://host/***: refused"),
        ("rtmp://host/live/KEY@PART", "rtmp://***"),
        ("srt://host:9000?passphrase=hunter2", "srt://host:9000?***"),
        ("rtsp://admin:p@ss/w ord#?@cam/1: refused", "rtsp://***: refused"),
        ("http://cam/video?user=a&pwd=hunter2: refused", "http://cam/***: refused"),
        ("http://cam/video?pwd=hun@ter2", "http://***"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "rtsp://cam/***"),
        ("RTSP:/admin:hunter2@cam/1: no such file", "RTSP:/***@cam/***: no such file"),
        ("got (rtsp://a:b@one rtsp://c:d@two)", "got (rtsp://***@one rtsp://***@two)"),
        ("C:/clips/icon@2x.png, cam:/a/b and http://127.0.0.1:8786/", None),
    ],
)
def test_credentials_are_redacted_in_every_part_of_a_url(text, expected):
    assert redact_url(text) == redact_url(redact_url(text)) == (expected or text)


@pytest.mark.parametrize("open_file", [read_video, read_image, lambda path: VideoWriter(path, 25)])
def test_a_url_that_is_given_as_a_path_is_redacted(open_file):
    with pytest.raises(InputError, match=r"rtsp:/\*\*\*@127\.0\.0\.1/\*\*\*: "):
        open_file(Path("rtsp://user:password@127.0.0.1/KEY"))

import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.video import VideoWriter, read_video
from tests import media


def test_the_file_is_what_browsers_play(tmp_path):
    with VideoWriter(tmp_path / "12:30 \u00e9.mp4", 29.97) as writer:
        for index in range(40):
            writer.write(media.numbered(index, (161, 121)))
    with av.open(f"file:{writer.path}") as container:
        stream = container.streams.video[0]
        codec = stream.cctx
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 162, 122)
        assert (stream.frames, float(stream.average_rate)) == (40, pytest.approx(29.97))
    frames = list(read_video(writer.path))
    assert [media.decode_index(frame.image) for frame in frames] == list(range(40))
    assert frames[0].image[28, 12].tolist() == pytest.approx((20, 20, 220), abs=8)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_file_that_was_never_closed_plays_to_within_a_second(tmp_path, suffix):
    with VideoWriter(tmp_path / f"open{suffix}", 25) as writer:
        for index in range(90):
            writer.write(media.numbered(index))
        killed_path = shutil.copy(writer.path, tmp_path / f"killed{suffix}")
    indices = [media.decode_index(frame.image) for frame in read_video(killed_path)]
    assert len(indices) >= 65
    assert indices == list(range(len(indices)))


def test_times_sizes_and_layouts_may_vary(tmp_path):
    read_only_image = media.numbered(3)
    read_only_image.flags.writeable = False
    grey = cv2.cvtColor(media.numbered(2), cv2.COLOR_BGR2GRAY)
    images = [np.asfortranarray(media.numbered(0)), media.numbered(1, (320, 180)), grey, read_only_image]
    with VideoWriter(tmp_path / "uneven.mp4", 10) as writer:
        for image, time in zip(images, [0, 0.1, 0.1, 2.0], strict=True):
            writer.write(image, time)
    frames = list(read_video(writer.path))
    assert [media.decode_index(frame.image) for frame in frames] == [0, 1, 2, 3]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 2.0])


def test_an_existing_file_stays_until_the_first_frame(tmp_path):
    (tmp_path / "old.mp4").write_bytes(b"old")
    with pytest.raises(InputError, match="uint8"), VideoWriter(tmp_path / "old.mp4", 25) as writer:
        writer.write(np.zeros((8, 8, 3)))
    assert writer.path.read_bytes() == b"old"


@pytest.mark.parametrize(("name", "cause"), [("out.gif", "must end in"), ("nowhere/out.mp4", "does not exist")])
def test_a_bad_path_is_rejected_immediately(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        VideoWriter(tmp_path / name, 25)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_sample_aspect_ratio_is_stored(tmp_path, suffix):
    with VideoWriter(tmp_path / f"wide{suffix}", 25, sample_aspect_ratio=Fraction(16, 11)) as writer:
        writer.write(media.numbered(0))
    assert float(read_video(writer.path).sample_aspect_ratio) == pytest.approx(16 / 11, rel=0.01)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("fps", [0.3, 0.002, 1 / 86_400])
@pytest.mark.parametrize("speed_up", [False, True])
def test_a_time_lapse_keeps_its_times_or_plays_at_four_fps(tmp_path, suffix, fps, speed_up):
    times = np.array([0, 1, 2, 10]) / fps
    with VideoWriter(tmp_path / f"slow{suffix}", fps, speed_up_time_lapse=speed_up) as writer:
        for index, time in enumerate(times):
            writer.write(media.numbered(index), time)
    frames = list(read_video(writer.path))
    assert [media.decode_index(frame.image) for frame in frames] == [0, 1, 2, 3]
    assert [frame.time for frame in frames] == pytest.approx(np.arange(4) / 4 if speed_up else times, rel=1e-3)


def test_a_failed_write_names_the_file(tmp_path, limit_file_size):
    expected_error = pytest.raises(InputError, match=r"cannot write .*full\.mp4: File too large")
    with expected_error, limit_file_size(3000), VideoWriter(tmp_path / "full.mp4", 25) as writer:
        for index in range(100):
            writer.write(media.numbered(index))

import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.decoding import FrameClock
from sitecascade.io.video import DamagedVideo, read_video
from tests import media


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return media.write_awkward_videos(tmp_path_factory.mktemp("videos"))


def read_until_error(video):
    frames = []
    with pytest.raises(DamagedVideo, match=video.path.name):
        frames.extend(video)
    return frames


@pytest.mark.parametrize(("name", "count"), media.INTACT.items())
def test_an_intact_file_gives_every_frame_in_order(videos, name, count):
    frames = list(read_video(videos / name))
    assert [media.decode_index(frame.image) for frame in frames] == list(range(count))
    assert [frame.number for frame in frames] == list(range(1, count + 1))
    ticks = media.VARIABLE_RATE_TICKS if name.startswith(("vfr", "dropped")) else range(count)
    assert [frame.time for frame in frames] == pytest.approx([tick / 25 for tick in ticks], abs=1e-3)
    assert all(frame.image.dtype == np.uint8 and frame.image.flags.c_contiguous for frame in frames)


@pytest.mark.parametrize("name", media.CORRUPT)
def test_corruption_ends_the_frames_before_any_can_shift(videos, name):
    frames = read_until_error(read_video(videos / name))
    assert 30 <= len(frames) <= 62
    assert [media.decode_index(frame.image) for frame in frames] == list(range(len(frames)))


@pytest.mark.parametrize("name", [name for name in media.CORRUPT if name.startswith("corrupt")])
def test_the_frames_after_corruption_can_be_requested(videos, name):
    frames = read_until_error(read_video(videos / name, past_damage=True))
    assert len(frames) >= 70
    assert media.decode_index(frames[-1].image) == 99
    assert np.all(np.diff([frame.number for frame in frames]) > 0)
    if not name.endswith(".avi"):  # which has no timestamps to tell how many were lost
        assert frames[-1].number == 100


def test_a_truncated_file_gives_every_complete_frame(videos):
    assert len(read_until_error(read_video(videos / "truncated_between_frames.avi"))) == 60
    frames = []
    with suppress(DamagedVideo):  # MPEG-TS declares no length, so truncation may be undetectable
        frames.extend(read_video(videos / "truncated_clean.ts"))
    assert len(frames) >= 55
    assert [media.decode_index(frame.image) for frame in frames] == list(range(len(frames)))


def test_labels_after_corruption_are_rejected_and_those_before_it_are_not(videos):
    video = read_video(videos / "corrupt_mjpeg.avi")
    data = Dataset([Sample(str(number), Detections(), frame=number) for number in (10, 80)], video=video)
    assert [media.decode_index(image) for _, image in data[:1].images()] == [9]
    with pytest.raises(DamagedVideo):
        list(data.images())


@pytest.mark.parametrize("name", media.UNREADABLE)
def test_a_file_without_frames_is_named(videos, name):
    with pytest.raises(InputError, match=name):
        read_video(videos / name)


def test_a_recording_may_start_between_key_frames(videos, tmp_path):
    data = (videos / "clean.ts").read_bytes()
    (tmp_path / "late.ts").write_bytes(data[len(data) // 188 // 8 * 188 :])
    assert [media.decode_index(frame.image) for frame in read_video(tmp_path / "late.ts")] == list(range(25, 100))


def test_frames_that_the_decoder_skips_silently_are_corruption(videos, tmp_path):
    with av.open(videos / "clean.mp4") as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][1]
        filler = (packet.size - 4).to_bytes(4, "big") + b"\x0c" + b"\xff" * (packet.size - 6) + b"\x80"
        data = bytearray((videos / "clean.mp4").read_bytes())
        data[packet.pos : packet.pos + packet.size] = filler
    (tmp_path / "holed.mp4").write_bytes(data)
    assert len(read_until_error(read_video(tmp_path / "holed.mp4"))) <= 25


def test_frames_that_an_edit_list_hides_are_left_out(tmp_path):
    path = media.encode(tmp_path / "trimmed.mp4", 40, ticks=range(-10, 30))
    assert [media.decode_index(frame.image) for frame in read_video(path)] == list(range(10, 40))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_frames_are_rotated_as_displayed(videos, degrees):
    video = read_video(videos / f"rotated{degrees}.mp4")
    upright = next(iter(read_video(videos / "short.mp4"))).image
    np.testing.assert_array_equal(next(iter(video)).image, np.rot90(upright, -degrees // 90))
    assert video.size == ((160, 120) if degrees == 180 else (120, 160))


def test_frames_keep_their_own_size(videos):
    assert {frame.image.shape for frame in read_video(videos / "size_change.ts")} == {(120, 160, 3), (180, 320, 3)}
    assert read_video(videos / "odd.avi").size == (161, 121)


@pytest.mark.parametrize(
    ("red_weight", "blue_weight", "tags", "size"),
    [
        (0.299, 0.114, {"colorspace": "smpte170m", "color_range": "tv"}, (1280, 720)),
        (0.299, 0.114, {"colorspace": "smpte170m", "color_range": "pc"}, (64, 48)),
        (0.2126, 0.0722, {"colorspace": "bt709", "color_range": "tv"}, (64, 48)),
        (0.2126, 0.0722, {"colorspace": "bt709", "color_range": "pc"}, (64, 48)),
        (0.299, 0.114, {}, (64, 48)),
        (0.2126, 0.0722, {}, (1280, 720)),
    ],
)
def test_colours_follow_the_tags_or_else_the_size(tmp_path, red_weight, blue_weight, tags, size):
    blue, green, red = colour = 20, 120, 230
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    chroma = np.array([(blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight)])
    if tags.get("color_range") != "pc":
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    planes = np.repeat(np.rint([luma] * 4 + list(128 + chroma)).astype(np.uint8), size[0] * size[1] // 4)
    with av.open(tmp_path / "colour.mkv", "w") as output:
        stream = output.add_stream("ffv1", rate=25, options=tags)
        stream.cctx.width, stream.cctx.height = size
        output.mux(stream.encode(av.VideoFrame.from_ndarray(planes.reshape(-1, size[0]), format="yuv420p")))
        output.mux(stream.encode(None))
    assert next(iter(read_video(tmp_path / "colour.mkv"))).image[9, 9].tolist() == pytest.approx(colour, abs=3)


def test_a_given_rate_replaces_the_timestamps(videos):
    video = read_video(videos / "vfr.mp4", fps=7)
    assert video.fps == 7
    assert [frame.time for frame in video] == pytest.approx(np.arange(100) / 7)


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf")])
def test_an_impossible_rate_is_rejected(videos, fps):
    with pytest.raises(InputError, match="fps"):
        read_video(videos / "clean.mp4", fps=fps)


def test_time_rises_through_missing_repeated_and_reset_timestamps():
    clock = FrameClock(10)
    times = [clock.assign_time(timestamp) for timestamp in (50.0, 50.1, None, 50.3, 50.3, 0.0, 0.5)]
    assert times == pytest.approx([0, 0.1, 0.2, 0.3, 0.3, 0.4, 0.9], abs=1e-3)
    assert np.all(np.diff(times) > 0)


def test_a_video_survives_pickling_and_an_abandoned_pass_leaves_no_thread(videos):
    video = pickle.loads(pickle.dumps(read_video(videos / "clean.mp4")))
    before = set(threading.enumerate())
    assert [next(iter(video)).number for _ in range(2)] == [1, 1]
    assert set(threading.enumerate()) <= before


def test_a_directory_is_a_video_in_the_order_of_its_numbers(tmp_path):
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"frame{index}.png"), media.numbered(index))
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "._frame3.png").touch()
    frames = list(read_video(tmp_path, fps=5))
    assert [(media.decode_index(f.image), f.number, f.time) for f in frames] == [(i, i + 1, i / 5) for i in range(12)]

    (tmp_path / "frame4.png").write_bytes(b"")
    assert len(read_until_error(read_video(tmp_path))) == 4
    numbers = [frame.number for frame in read_until_error(read_video(tmp_path, past_damage=True))]
    assert numbers == [*range(1, 5), *range(6, 13)]


def test_opencv_is_loaded_before_pyav_and_an_unfinished_pass_lets_python_exit(videos):
    script = """
import sys
order = []
sys.addaudithook(lambda event, args: order.append(args[0]) if event == "import" else None)
from sitecascade.io.video import read_video
frames = iter(read_video(sys.argv[1]))
next(frames)
assert order.index("cv2") < order.index("av")
"""
    process = subprocess.run([sys.executable, "-c", script, videos / "clean.mp4"], capture_output=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, b"")


def encode_elementary_stream(path, codec, rate, options):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, rate=rate, options=options)
        stream.cctx.width, stream.cctx.height = media.SIZE
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for index in range(26):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(media.numbered(index), format="bgr24")))
        output.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("rate", [Fraction(25, 2), Fraction(12), Fraction(13), Fraction(30000, 1001)])
def test_raw_h264_has_the_frame_rate_of_its_bitstream(tmp_path, rate):
    video = read_video(encode_elementary_stream(tmp_path / "clip.h264", "libx264", rate, {}))
    assert (video.fps, list(video)[25].time) == pytest.approx((float(rate), float(25 / rate)))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("clip.mjpeg", "mjpeg", {}), ("clip.hevc", "libx265", {"x265-params": "vui-timing-info=0:log-level=none"})],
)
def test_a_stream_without_timing_requires_fps(tmp_path, name, codec, options):
    path = encode_elementary_stream(tmp_path / name, codec, 10, options)
    with pytest.raises(InputError, match="--fps"):
        read_video(path)
    assert list(read_video(path, fps=10))[25].time == 2.5


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_display_matrix_rotates_and_mirrors(tmp_path, degrees, is_mirrored):
    with av.open(tmp_path / "clip.mp4", "w") as output:
        stream = output.add_stream("libx264rgb", rate=25, options={"qp": "0"})
        stream.cctx.width, stream.cctx.height = media.SIZE
        stream.cctx.pix_fmt = "bgr24"
        stream.cctx.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(media.numbered(5), format="bgr24")))
        output.mux(stream.encode(None))
    expected = np.rot90(media.numbered(5), degrees // 90)
    video = read_video(tmp_path / "clip.mp4")
    np.testing.assert_array_equal(next(iter(video)).image, expected[:, ::-1] if is_mirrored else expected)
    assert video.sample_aspect_ratio == (Fraction(1, 2) if degrees % 180 else 2)


def test_metadata_that_is_not_utf8_is_ignored(tmp_path):
    with av.open(tmp_path / "clip.mkv", "w") as output:
        stream = output.add_stream("ffv1", rate=25)
        stream.cctx.width, stream.cctx.height = media.SIZE
        output.metadata["title"] = stream.metadata["title"] = "CAMERA"
        output.mux(stream.encode(av.VideoFrame.from_ndarray(media.numbered(5), format="bgr24")))
        output.mux(stream.encode(None))
    content = (tmp_path / "clip.mkv").read_bytes()
    assert b"CAMERA" in content
    (tmp_path / "clip.mkv").write_bytes(content.replace(b"CAMERA", "Cam\u00e9ra".encode("latin-1")))
    assert [media.decode_index(frame.image) for frame in read_video(tmp_path / "clip.mkv")] == [5]


@pytest.mark.parametrize(("max_values", "expected"), [((4000, 4200), 11), ((4200, 4000), 11), ((3500, 4000), 187)])
def test_16_bit_frames_share_one_scale(tmp_path, max_values, expected):
    for index, max_value in enumerate(max_values):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.array([[3000, max_value]], np.uint16))
    assert [frame.image[0, 0, 0] for frame in read_video(tmp_path)] == [expected] * 2


def write_exif_images(directory, capture_times):
    """Each capture time is the time of day, optionally followed by sub-second digits and a UTC offset."""
    tags = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal, ExifTags.Base.OffsetTimeOriginal
    for index, capture_time in enumerate(capture_times):
        exif = Image.Exif()
        if capture_time:
            time_of_day, *optional_values = capture_time.split()
            values = f"2026:10:25 {time_of_day}", *optional_values
            exif.get_ifd(ExifTags.IFD.Exif).update(zip(tags, values, strict=False))
        Image.new("RGB", (8, 8)).save(directory / f"{index}.jpg", exif=exif)


@pytest.mark.parametrize(
    ("capture_times", "expected_times", "expected_fps"),
    [
        (["08:00:00", "08:10:00", "08:20:00", "20:00:00"], [0, 600, 1200, 43200], 1 / 600),
        (["08:00:00 5", "08:00:00 75", "08:00:01 000"], [0, 0.25, 0.5], 4),
        (["08:00:00", "08:00:01", "08:00:01", "08:00:02"], [0, 0.5, 1, 1.5], 2),
        (["02:50:00 0 +02:00", "02:00:00 0 +01:00"], [0, 600], 1 / 600),
        (["08:00:00", "08:10:00", "08:05:00"], None, 25),
        (["08:00:00", "08:00:00", "08:00:00"], None, 25),
        (["08:00:00", "08:10:00", None], None, 25),
        (["08:00:00", "99:99:99"], None, 25),
    ],
)
def test_a_directory_uses_plausible_exif_times(tmp_path, capture_times, expected_times, expected_fps):
    write_exif_images(tmp_path, capture_times)
    video = read_video(tmp_path)
    assert (video.has_timestamps, video.fps) == (expected_times is not None, pytest.approx(expected_fps))
    assert [frame.time for frame in video] == pytest.approx(expected_times or np.arange(len(capture_times)) / 25)
    assert [frame.time for frame in read_video(tmp_path, fps=0.002).up_to(2)] == [0, 500]


def test_a_corrupt_image_does_not_change_the_exif_times_of_the_others(tmp_path):
    write_exif_images(tmp_path, ["08:00:00", "08:10:00", "08:20:00"])
    (tmp_path / "1.jpg").write_bytes(b"")
    assert [frame.time for frame in read_until_error(read_video(tmp_path, past_damage=True))] == [0, 1200]

import pickle

import cv2
import numpy as np
import pytest

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.video import read_video
from sitecascade.labelling.frame_reader import FrameReader, restrict_to_context
from tests import media

IRREGULAR_TICKS = [index if index < 30 else 5 * index - 120 for index in range(60)]


@pytest.mark.parametrize("ticks", [None, IRREGULAR_TICKS])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".h264"])
def test_random_access_equals_decoding_in_order(tmp_path, suffix, ticks):
    video = read_video(media.encode(tmp_path / f"clip{suffix}", 60, ticks=ticks), 25 if suffix == ".h264" else None)
    expected = list(video)
    reader = pickle.loads(pickle.dumps(FrameReader(video)))
    assert reader.frame_count == 60
    for number in (60, 1, 26, 25, 24, 51, 52, 40, 39, 3):
        frame = reader.read_frame(number)
        assert np.array_equal(frame.image, expected[number - 1].image)
        assert frame.time == pytest.approx(expected[number - 1].time)
    if suffix in (".mp4", ".mkv"):
        assert reader.get_keyframe_numbers().tolist() == [1, 26, 51]
    with pytest.raises(InputError, match="1 to 60"):
        reader.read_frame(61)
    reader.close()


def test_the_frames_of_a_12_bit_directory_are_scaled_as_in_order(tmp_path):
    for index, level in enumerate([4000, 900]):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.full((32, 32), level, np.uint16))
    video = read_video(tmp_path)
    assert np.array_equal(FrameReader(video).read_frame(2).image, list(video)[1].image)


def test_training_reads_only_the_frames_around_the_labels(clip):
    video = read_video(clip, fps=0.1)
    data = restrict_to_context(Dataset([Sample("frame 30", Detections(), 30)], video=video), FrameReader(video))
    assert [media.decode_index(frame.image) + 1 for _, frame in data.frames()] == list(range(22, 31))

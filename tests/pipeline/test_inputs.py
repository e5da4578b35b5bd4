import cv2
import pytest

from sitecascade.core.errors import InputError
from sitecascade.jobs.inputs import derive_output_names, find_inputs
from tests import media


def test_names_are_extended_only_until_they_are_distinct():
    sources = ["a/gate.mp4", "a/video.mp4", "b/video.mp4", "b/yard.mp4", "b/Yard.avi", "rtsp://u:pw@cam/1", "0"]
    assert derive_output_names(sources) == [
        "gate",
        "a_video",
        "b_video",
        "b_yard.mp4",
        "b_Yard.avi",
        "stream6",
        "camera0",
    ]


def test_a_directory_expands_to_its_videos_or_its_images(tmp_path):
    for name in ("clips/10.mp4", "clips/9.MOV", "clips/poster.jpg", "frames/1.png", "frames/2.png", "frames/old.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    clips, frames = str(tmp_path / "clips"), str(tmp_path / "frames")
    assert list(find_inputs([clips, frames], directories_are_videos=True).videos) == [
        f"{clips}/9.MOV",
        f"{clips}/10.mp4",
        frames,
    ]
    assert [sample.name for sample in find_inputs([frames], directories_are_videos=False).images] == ["1.png", "2.png"]
    nested = find_inputs([str(tmp_path)], directories_are_videos=False).images
    assert [sample.name for sample in nested] == ["clips/poster.jpg", "frames/1.png", "frames/2.png"]
    with pytest.raises(InputError, match="not both"):
        find_inputs([clips, frames], directories_are_videos=False)


def test_a_sequence_directory_gives_its_frames_and_its_rate(tmp_path):
    for directory in ("img1", "gt"):
        (tmp_path / directory).mkdir()
    cv2.imwrite(str(tmp_path / "img1/000001.jpg"), media.numbered(0))
    (tmp_path / "gt/gt.txt").write_text("1,1,1,17,24,24,1\n")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nimDir=img1\nframeRate=7\nseqLength=1\n")
    assert find_inputs([str(tmp_path)], directories_are_videos=True).videos == {str(tmp_path / "img1"): 7}


def test_images_of_one_name_from_two_directories_get_distinct_names():
    assert [s.name for s in find_inputs(["a/1.jpg", "b/1.jpg"], directories_are_videos=False).images] == [
        "a/1.jpg",
        "b/1.jpg",
    ]

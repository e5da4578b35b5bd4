"""A frame keeps its number through `sample`, a labelling tool, `convert` and `train`."""

import shutil

import pytest

from sitecascade.cli.training_sets import DataSelection, load_training_sets
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset, load_labels, save_dataset
from sitecascade.io.images import write_image
from sitecascade.io.video import read_video
from sitecascade.labelling.frame_sampling import save_frames
from tests.label_files import STILL_SETS, encode_image, format_cvat_track, format_cvat_video, write
from tests.media import decode_index, encode

FRAMES = [13, 25, 41]


@pytest.fixture
def video(tmp_path):
    (tmp_path / "videos").mkdir()
    encode(tmp_path / "videos/my site.mp4", 60)
    return tmp_path / "videos/my site.mp4"


def sample_video(video, output_directory, format, frames=FRAMES, labelled=FRAMES):
    samples = [Sample("", Detections([[n, 20, 90, 80]] if n in labelled else ()), n, (160, 120)) for n in frames]
    save_frames(Dataset(samples, ("worker",), read_video(video)), output_directory, format, video.stem)
    return output_directory


def write_csv(path, names):
    path.write_text(
        "image,x1,y1,x2,y2\n" + "".join(f"{name},{n},20,90,80\n" for name, n in zip(names, FRAMES, strict=True))
    )
    return path


def assert_on_video(data):
    assert data.video is not None
    actual = [
        (sample.frame, decode_index(image) + 1, round(sample.labels.xyxy[0, 0])) for sample, image in data.images()
    ]
    assert actual == [(frame, frame, frame) for frame in FRAMES]


@pytest.mark.parametrize("format", ["cvat", "yolo", "coco", "voc"])
def test_sampled_frames_return_to_their_video(format, video, tmp_path):
    task = sample_video(video, tmp_path / "task", format)
    assert_on_video(load_dataset(task))
    (task / "sitecascade.json").unlink()  # an export of the tool
    assert_on_video(load_dataset(video, task))
    assert load_dataset(task).video is None
    assert_on_video(load_dataset(shutil.copytree(task, video.parent / "export")))
    for image in list(task.rglob("*.jpg")):
        image.unlink()
    assert_on_video(load_dataset(video, task))


@pytest.mark.parametrize("format", ["cvat", "yolo", "coco", "voc", "mot"])
def test_converted_labels_stay_on_their_video(format, video, tmp_path):
    task = sample_video(video, tmp_path / "task", "cvat")
    assert_on_video(load_dataset(save_dataset(load_dataset(task), tmp_path / "linked", format)))
    (task / "sitecascade.json").unlink()
    unlinked = save_dataset(load_dataset(task), tmp_path / "unlinked", format)
    assert [(sample.frame, decode_index(image) + 1) for sample, image in load_dataset(unlinked).images()] == [
        (n, n) for n in FRAMES
    ]
    assert_on_video(load_dataset(video, unlinked))


@pytest.mark.parametrize("format", ["yolo", "voc"])
def test_frames_converted_from_a_video_return_to_it(format, video, tmp_path):
    labels = write(tmp_path, {"gt.txt": "".join(f"{n},1,{n + 1},21,40,60\n" for n in FRAMES)}) / "gt.txt"
    assert_on_video(load_dataset(video, save_dataset(load_dataset(video, labels), tmp_path / "out", format)))


@pytest.mark.parametrize(
    "pattern", ["my_site_{:06d}.jpg", "0a1b2c3d-my_site_{:06d}.jpg", "my-site_{:06d}_jpg.rf.3f76a.jpg"]
)
def test_names_that_tools_have_changed_keep_their_frames(pattern, video, tmp_path):
    labels = write_csv(tmp_path / "labels.csv", map(pattern.format, FRAMES))
    assert_on_video(load_dataset(video, labels))
    assert [
        sample.frame for sample in load_labels(save_dataset(load_dataset(labels), tmp_path / "a.txt", "mot"))
    ] == FRAMES


@pytest.mark.parametrize("pattern", ["2011_{:06d}.jpg", "IMG_20240131_1627{}.jpg", "{:06d}.jpg", "frame_{:06d}.jpg"])
def test_other_numbering_schemes_are_not_taken_for_frames(pattern, tmp_path):
    data = load_dataset(write_csv(tmp_path / "labels.csv", map(pattern.format, FRAMES)))
    assert [sample.frame for sample in data] == [None] * 3


def test_labels_of_several_videos_go_to_the_one_that_they_name(video, tmp_path):
    labels = write_csv(tmp_path / "labels.csv", [f"my site_{n:06d}.jpg" for n in FRAMES])
    labels.write_text(labels.read_text() + "other_000013.jpg,1,2,30,40\n")
    assert_on_video(load_dataset(video, labels))


def test_frames_sampled_from_a_directory_return_to_it(video, tmp_path):
    (directory := tmp_path / "frames").mkdir()
    for frame in read_video(video):
        write_image(directory / f"{frame.number}.png", frame.image)
    for format in ("cvat", "yolo"):
        task = sample_video(directory, tmp_path / format, format)
        assert_on_video(load_dataset(task))
        (task / "sitecascade.json").unlink()
        assert_on_video(load_dataset(directory, task))


@pytest.mark.parametrize("format", ["cvat", "yolo", "coco", "voc"])
def test_sampled_frames_that_nobody_has_labelled_are_left_out(format, video, tmp_path):
    assert_on_video(load_dataset(sample_video(video, tmp_path / "task", format, [*FRAMES, *range(50, 56)])))


def test_numbers_that_are_not_frames_of_the_video_are_rejected(video, tmp_path):
    with pytest.raises(InputError, match=r"not named after my site\.mp4"):
        load_dataset(video, write_csv(tmp_path / "labels.csv", [f"other_{n:06d}.jpg" for n in FRAMES]))
    labels = write_csv(tmp_path / "labels.csv", [f"my site_{n:06d}.jpg" for n in (1, 2, 3)])
    with pytest.raises(InputError, match="numbered 1 to 3 without gaps"):
        load_dataset(video, labels)
    for number, frame in enumerate(list(read_video(video))[::25], 1):  # as ffmpeg numbers one image per second
        write_image(tmp_path / f"my site_{number:06d}.jpg", frame.image)
    with pytest.raises(InputError, match="is not its frame 2"):
        load_dataset(video, labels)


def test_a_replaced_video_is_not_attached(video, tmp_path, caplog):
    task = sample_video(video, tmp_path / "task", "cvat")
    encode(video, 70)
    assert load_dataset(task).video is None
    assert "has moved or changed" in caplog.text


def test_a_cvat_mot_export_needs_its_frame_step(video, tmp_path):
    rows = "".join(f"{number},1,0.0,40.0,12.0,12.0,1,1,1.0\n" for number in (1, 2, 3))
    export = write(tmp_path / "export", {"gt/gt.txt": rows, "gt/labels.txt": "worker"})
    with pytest.raises(InputError, match="--frame-step"):
        load_dataset(video, export)
    assert [sample.frame for sample in load_dataset(video, export, frame_step=10)] == [1, 11, 21]
    assert [sample.frame for sample in load_dataset(video, export, frame_step=1)] == [1, 2, 3]


def test_a_cvat_project_export_attaches_to_its_video(video, tmp_path):
    box = '<box label="a" xtl="{}" ytl="20" xbr="90" ybr="80"/>'
    images = "".join(f'<image name="frame_{n - 1:06d}" task_id="1">{box.format(n)}</image>' for n in FRAMES)
    meta = "<meta><project><tasks><task><mode>interpolation</mode></task></tasks></project></meta>"
    assert_on_video(
        load_dataset(video, write(tmp_path, {"a.xml": f"<annotations>{meta}{images}</annotations>"}) / "a.xml")
    )


def test_tracks_of_a_cvat_image_task_need_an_unambiguous_file_order(tmp_path):
    task = format_cvat_video(format_cvat_track((1, 0, 10), (2, 1, 10)), 2).replace("interpolation", "annotation")
    write(tmp_path, {"labels/a.xml": task} | {f"padded/{n:02d}.png": None for n in (1, 2, 3)})
    assert [sample.frame for sample in load_dataset(tmp_path / "padded", tmp_path / "labels")] == [2]
    write(tmp_path, {f"plain/img{n}.png": None for n in (1, 2, 10)})
    with pytest.raises(InputError, match="CVAT for images"):
        load_dataset(tmp_path / "plain", tmp_path / "labels")


def test_a_frame_directory_with_gaps_is_matched_by_name_or_by_position(tmp_path):
    write(tmp_path, {f"img1/{n}.png": encode_image(level=n) for n in (1, 3, 5, 7)})

    def read_levels(*frames):
        write(tmp_path, {"gt.txt": "".join(f"{frame},1,1,1,5,5\n" for frame in frames)})
        return [image[0, 0, 0] for _, image in load_dataset(tmp_path).images()]

    assert (read_levels(3, 7), read_levels(2, 4)) == ([3, 7], [3, 7])
    with pytest.raises(InputError, match="numbers in the file names or the files' positions"):
        read_levels(1, 3)


def test_train_gets_one_class_from_unnamed_video_labels_and_sampled_frames(video, tmp_path):
    task = sample_video(video, tmp_path / "task", "cvat")
    labels = write(tmp_path, {"gt.txt": "1,1,11,21,40,60,1,1,1"}) / "gt.txt"
    selection = DataSelection(None, 1, None, False, None, None)
    datasets, _ = load_training_sets([video, task, task], [labels], [], None, [], selection)
    assert [data.class_names for data in datasets] == [("worker",), ("worker",)]
    assert_on_video(datasets[1])
    with pytest.raises(InputError, match="no class names"):
        load_training_sets([video, write(tmp_path / "set", STILL_SETS["coco"])], [labels], [], None, [], selection)
    with pytest.raises(InputError, match="labels no object"):
        load_training_sets(
            [task, sample_video(video, tmp_path / "new", "cvat", labelled=[])], [], [], None, [], selection
        )

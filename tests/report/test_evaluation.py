import numpy as np
import pytest
from matplotlib.figure import Figure

from sitecascade import Dataset, Detections, InputError, Sample, evaluate
from sitecascade.metrics import score
from sitecascade.report import detection_plots, tracking_plots
from sitecascade.report.errors import (
    CROP_SIZE_PIXELS,
    render_error_crop,
    select_false_negatives,
    select_false_positives,
)
from sitecascade.report.evaluation import evaluation_page
from tests.metrics.build import make_image_dataset, make_named_dataset, make_squares, make_video_dataset


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def tracked():
    truth = make_video_dataset({frame: make_squares(10 * frame, 100, tracker_id=[1, 2]) for frame in (1, 2)})
    return score(truth, make_video_dataset({frame: make_squares(10 * frame + 2, tracker_id=[5]) for frame in (1, 2)}))


def test_the_curve_follows_the_ranking(ax):
    scores = score(
        make_image_dataset(make_squares(0, 20)), make_image_dataset(make_squares(0, 50, 20, confidence=[0.9, 0.8, 0.7]))
    )
    detection_plots.plot_precision_recall(ax, scores)
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0, 1], [0.5, 1], [0.5, 0.5], [1, 2 / 3]]))


def test_the_confusion_matrix_shows_fractions_of_each_column(ax):
    detection_plots.plot_confusion(
        ax, score(make_image_dataset(make_squares(0, 20, 40, 60)), make_image_dataset(make_squares(0, 90)))
    )
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "1\n25%",
        (0, 1): "3\n75%",
        (1, 0): "1\n100%",
    }


def test_paths_are_drawn_track_by_track(ax, tracked):
    tracking_plots.plot_paths(ax, tracked)
    np.testing.assert_equal(ax.lines[0].get_xdata(), [np.nan, 15, 25, np.nan, 105, 105])
    np.testing.assert_equal(ax.lines[1].get_xdata(), [np.nan, 17, 27])
    assert ax.yaxis_inverted()


def test_offsets_run_from_the_true_centre_to_the_tracked_one(ax, tracked):
    tracking_plots.plot_truth_and_tracks(ax, tracked, 0)
    assert ax.lines[2].get_xydata()[:2].tolist() == [[15, 5], [17, 5]]
    tracking_plots.plot_centre_offsets(ax, tracked)
    assert ax.collections[0].get_offsets().tolist() == [[2, 0], [2, 0]]


def test_plots_of_tracks_need_ids(ax):
    with pytest.raises(InputError, match="need ids"):
        tracking_plots.plot_paths(ax, score(make_image_dataset(make_squares(0)), make_image_dataset(make_squares(0))))


def test_the_worst_errors_come_first_round_robin_over_images():
    truth = make_named_dataset({"a.jpg": make_squares(0, 30), "b.jpg": make_squares(0, size=20)})
    predictions = make_named_dataset(
        {"a.jpg": make_squares(7, 100, confidence=[0.9, 0.8]), "b.jpg": make_squares(100, confidence=[0.1])}
    )
    scores = score(truth, predictions)
    assert [(error.sample_name, error.xyxy[0]) for error in select_false_negatives(scores)] == [
        ("b.jpg", 0),
        ("a.jpg", 30),
        ("a.jpg", 0),
    ]
    assert [error.confidence for error in select_false_positives(scores)] == [0.9, 0.1, 0.8]


def test_one_position_in_a_video_is_shown_once(tracked):
    assert (tracked.fn, len(select_false_negatives(tracked))) == (2, 1)


@pytest.mark.parametrize("size", [12, 400])
def test_a_crop_is_centred_on_the_object(size):
    image = np.zeros((1200, 1600, 3), np.uint8)
    image[500 : 500 + size, 700 : 700 + size] = 255
    scores = score(
        make_image_dataset(Detections([[700, 500, 700 + size, 500 + size]])), make_image_dataset(Detections())
    )
    crop = render_error_crop(image, select_false_negatives(scores)[0], scores)
    assert np.argwhere(crop.min(axis=2) == 255).mean(axis=0) == pytest.approx([CROP_SIZE_PIXELS / 2] * 2, abs=1.5)


def test_an_unreadable_image_costs_only_its_thumbnail():
    def fail():
        raise InputError("bad.jpg is corrupt")

    readers = {"bad.jpg": fail, "<i>.jpg": lambda: np.zeros((30, 40, 3), np.uint8)}
    labels = {"bad.jpg": make_squares(0, size=2), "<i>.jpg": make_squares(0, 500)}
    truth = Dataset(
        [Sample(name, labels[name], size=(40, 30), read=read) for name, read in readers.items()], ("<$x$>",)
    )
    html = evaluation_page(score(truth, Dataset([])), truth).html()
    assert html.count("data:image/jpeg") == 2
    assert "bad.jpg is corrupt" in html
    assert "<td>bad.jpg</td><td>&lt;$x$&gt;</td>" in html
    assert "<i>" not in html
    assert "Object sizes" in html


def test_a_scene_with_nothing_in_it_still_gets_a_page():
    assert (
        evaluation_page(score(make_image_dataset(Detections()), make_image_dataset(Detections())))
        .html()
        .count("There are none.")
        == 2
    )


def test_the_scores_of_a_detector_on_video_make_a_page_with_its_tracks(default_detector, site_data, tmp_path):
    scores = evaluate(default_detector, site_data[:10])
    assert "Truth against tracks" in evaluation_page(scores, site_data).save(tmp_path / "page.html").read_text("utf-8")

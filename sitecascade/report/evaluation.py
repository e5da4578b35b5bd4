"""The HTML report of `eval --report`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.errors import InputError
from sitecascade.metrics import tables
from sitecascade.metrics.scores import Scores
from sitecascade.metrics.tracking import TrackingScores
from sitecascade.report.detection_plots import plot_confusion, plot_precision_recall, plot_size_groups
from sitecascade.report.errors import DetectionError, render_error_crop, select_false_negatives, select_false_positives
from sitecascade.report.page import Page
from sitecascade.report.tracking_plots import (
    find_most_crowded_sample,
    plot_centre_offsets,
    plot_paths,
    plot_track_scores,
    plot_truth_and_tracks,
)

logger = logging.getLogger(__name__)

MAX_LISTED_TRACKS = 1000


def evaluation_page(scores: Scores, data: Dataset | None = None, subtitle: str = "") -> Page:
    """Build an HTML report of `scores`.

    Parameters
    ----------
    scores : Scores
    data : Dataset, optional
        The labelled set with its pixels, for crops of the errors and the background of the tracking plots.
    subtitle : str

    Examples
    --------
    >>> evaluation_page(scores, data).save("report.html")  # doctest: +SKIP
    """
    page = Page("Evaluation", subtitle)
    add_evaluation(page, scores, data)
    return page


def add_evaluation(page: Page, scores: Scores, data: Dataset | None = None) -> None:
    """Append the sections of `evaluation_page` to another report."""
    facts = {
        "precision": scores.precision,
        "recall": scores.recall,
        "F1": scores.f1,
        f"AP{100 * scores.iou:g}": scores.ap,
    }
    if tracking := scores.tracking:
        facts |= {"MOTA": tracking.mota, "IDF1": tracking.idf1, "HOTA": tracking.hota}
    page.facts(facts)
    page.text(tables.format_headline(scores))
    for note in scores.notes:
        page.note(note)
    _add_detection(page, scores)

    false_negatives = select_false_negatives(scores)
    false_positives = select_false_positives(scores)
    errors = false_negatives + false_positives
    background_index = find_most_crowded_sample(scores) if tracking else None
    indices = {error.sample_index for error in errors} | ({background_index} if background_index is not None else set())
    crops: dict[int, np.ndarray] = {}
    background = None
    for index, image in _read_images(data, scores.details.aligned.samples, indices, page):
        crops |= {id(error): render_error_crop(image, error, scores) for error in errors if error.sample_index == index}
        background = image if index == background_index else background
    page.heading("Worst false negatives")
    _add_errors(page, false_negatives, crops, f"Of {scores.fn:,}, those with the least overlap with a prediction.")
    page.heading("Worst false positives")
    _add_errors(page, false_positives, crops, f"Of {scores.fp:,}, the most confident.")
    if tracking:
        _add_tracking(page, scores, tracking, background)


def _add_detection(page: Page, scores: Scores) -> None:
    page.heading("Detection")
    page.table(*tables.build_class_table(scores))
    height = float(np.clip(1.4 + 0.33 * len(scores.per_class), 3.8, 11))
    plot_precision_recall(page.plot("Precision against recall. A marker shows the best F1."), scores)
    caption = "Confusion matrix, with percentages of each column."
    plot_confusion(page.plot(caption, (5.4 if height < 5.4 else 11, height)), scores)
    if scores.per_size and not tables.is_video(scores):
        page.heading("Object sizes")
        page.text("A small object is under 1/16 of the image's scale. A diverse image also has one of 1/8 or more.")
        page.table(*tables.build_size_table(scores.per_size, scores.iou))
        if len(scores.per_size) > 1:
            plot_size_groups(page.plot(size=(5.4, 3)), scores)


def _add_errors(page: Page, errors: Sequence[DetectionError], crops: dict[int, np.ndarray], summary: str) -> None:
    if not errors:
        page.text("There are none.")
        return
    thumbnails = [(crops[id(error)], _format_caption(error)) for error in errors if id(error) in crops]
    page.text(summary + " Labels are green, predictions red." * bool(thumbnails))
    page.gallery(thumbnails)
    rows = [
        [error.sample_name, error.class_name, error.confidence, error.iou, ", ".join(f"{x:.0f}" for x in error.xyxy)]
        for error in errors
        if id(error) not in crops
    ]
    if rows:
        page.table(["image", "class", "confidence", "best IoU", "left, top, right, bottom"], rows)


def _format_caption(error: DetectionError) -> str:
    confidence = "" if error.confidence is None else f" {error.confidence:.2f}"
    return f"{error.sample_name}\n{error.class_name}{confidence}, IoU {error.iou:.3f}"


def _add_tracking(page: Page, scores: Scores, tracking: TrackingScores, image: np.ndarray | None) -> None:
    page.heading("Tracking")
    page.table(*tables.build_tracking_table(tracking))
    name = scores.details.aligned.samples[find_most_crowded_sample(scores)].name
    plot_truth_and_tracks(page.plot(f"Truth against tracks in {name}.", (11, 5)), scores, image=image)
    plot_paths(page.plot("Paths, with the true id at the start of each.", (11, 6.4)), scores, image)
    plot_centre_offsets(page.plot("Offset of each tracked centre from the true centre."), scores)
    plot_track_scores(page.plot("For each true track, the matched fraction (TL) and its mean IoU (AOS)."), scores)
    if len(tracking.tracks) > MAX_LISTED_TRACKS:
        page.text(f"The {MAX_LISTED_TRACKS:,} with the lowest TL of {len(tracking.tracks):,} tracks:")
        tracking = replace(tracking, tracks=tuple(sorted(tracking.tracks, key=lambda t: t.tl)[:MAX_LISTED_TRACKS]))
    page.table(*tables.build_track_table(tracking))


def _read_images(
    data: Dataset | None, samples: Sequence[Sample], indices: set[int], page: Page
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the images of `samples` at `indices`, in one pass over a video. An unreadable image becomes a note."""
    if data is None:
        return

    def get_key(sample: Sample) -> int | str | None:
        return sample.frame if data.video else sample.name

    indices_by_key = {get_key(samples[index]): index for index in indices}
    rows = [row for row, sample in enumerate(data) if get_key(sample) in indices_by_key and (data.video or sample.read)]
    for batch in [rows] if data.video else [[row] for row in rows]:
        try:
            yield from ((indices_by_key[get_key(sample)], image) for sample, image in data[batch].images())
        except InputError as error:
            logger.warning("The report lacks an image: %s", error)
            page.note(f"An image is missing: {error}")

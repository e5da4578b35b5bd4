"""Plots of tracks against the ground truth. Each function draws on the matplotlib axes `ax`."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.errors import InputError
from sitecascade.metrics.alignment import BoxPairs, BoxTable
from sitecascade.metrics.matching import IGNORED
from sitecascade.metrics.scores import Scores
from sitecascade.metrics.tracking import TrackIndex

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRUTH_COLOUR = "#00b843"
TRACK_COLOUR = "#e8202a"
OFFSET_COLOUR = "#1560ff"
MAX_ANNOTATED_IDS = 30
MAX_VECTOR_POINTS = 20_000
_MAX_BACKGROUND_PIXELS = 1280


def plot_truth_and_tracks(ax: Axes, scores: Scores, index: int | None = None, image: np.ndarray | None = None) -> None:
    """Plot the true and tracked boxes of sample `index` (by default the most crowded) over the BGR `image`."""
    aligned = scores.details.for_tracks.aligned
    pairs = _get_track_matches(scores)
    index = find_most_crowded_sample(scores) if index is None else index
    truth, predictions = (table[table.image == index] for table in _select_scored_boxes(scores))
    for table, colour, label in ((truth, TRUTH_COLOUR, "truth"), (predictions, TRACK_COLOUR, "track")):
        ax.plot(
            *_join_polylines(table.xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]]]), color=colour, lw=1, label=label
        )
    pairs = pairs[aligned.truth.image[pairs.truth] == index]
    ends = boxes.get_centres(
        np.stack([aligned.truth.xyxy[pairs.truth], aligned.predictions.xyxy[pairs.prediction]], axis=1)
    )
    ax.plot(*_join_polylines(ends), color=OFFSET_COLOUR, marker=".", markersize=3, label="centre offset")
    _annotate_ids(ax, truth.xyxy[:, :2], truth.tracker_id)
    _draw_background(ax, image)
    if len(all_xyxy := np.vstack([truth.xyxy, predictions.xyxy])):
        margin = boxes.get_sizes(all_xyxy).mean()
        low, high = all_xyxy[:, :2].min(axis=0) - margin, all_xyxy[:, 2:].max(axis=0) + margin
        half_size = np.maximum(high - low, (high - low)[::-1] * (1, 0.3)) / 2  # limits the aspect ratio
        limits = boxes.from_centres((low + high) / 2, 2 * half_size)
        left, top, right, bottom = limits if image is None else boxes.clip_boxes(limits, image.shape[1], image.shape[0])
        ax.set(xlim=(left, right), ylim=(bottom, top))


def plot_paths(ax: Axes, scores: Scores, image: np.ndarray | None = None) -> None:
    """Plot the true and tracked paths of the box centres over the BGR `image`, with the true id at each start."""
    truth, predictions = _select_scored_boxes(scores)
    for table, colour, width, label in (
        (truth, TRUTH_COLOUR, 2.2, "truth"),
        (predictions, TRACK_COLOUR, 0.9, "track"),
    ):
        points, starts, ids = _build_paths(table)
        line = np.insert(points, starts, np.nan, axis=0)
        ax.plot(*line.T, color=colour, lw=width, label=label, rasterized=len(line) > MAX_VECTOR_POINTS)
        if table is truth:
            _annotate_ids(ax, points[starts], ids)
    _draw_background(ax, image)


def plot_centre_offsets(ax: Axes, scores: Scores) -> None:
    """Plot the offset in pixels of each tracked centre from the true centre. A non-zero mean is a bias."""
    aligned = scores.details.for_tracks.aligned
    pairs = _get_track_matches(scores)
    pairs = pairs[np.arange(0, len(pairs.iou), 1 + len(pairs.iou) // MAX_VECTOR_POINTS)]
    offsets = boxes.get_centres(aligned.predictions.xyxy[pairs.prediction] - aligned.truth.xyxy[pairs.truth])
    ax.scatter(offsets[:, 0], offsets[:, 1], s=5, color=OFFSET_COLOUR, alpha=0.3, linewidths=0, rasterized=True)
    ax.axhline(0, color="black", lw=0.6)
    ax.axvline(0, color="black", lw=0.6)
    radius = 1.05 * np.abs(offsets).max(initial=1)
    ax.set(xlim=(-radius, radius), ylim=(radius, -radius), aspect="equal", xlabel="x (pixels)", ylabel="y (pixels)")


def plot_track_scores(ax: Axes, scores: Scores) -> None:
    """Plot each ground-truth track by its TL and AOS."""
    _get_track_matches(scores)
    tracks = scores.tracking.tracks if scores.tracking else ()
    points = np.nan_to_num([(track.tl, track.aos) for track in tracks])
    ax.scatter(
        points[:, 0], points[:, 1], color=OFFSET_COLOUR, s=18, clip_on=False, rasterized=len(points) > MAX_VECTOR_POINTS
    )
    _annotate_ids(ax, points, np.array([track.id for track in tracks]))
    ax.set(xlim=(0, 1.06), ylim=(0, 1.06), xlabel="TL", ylabel="AOS")
    ax.grid(alpha=0.3)


def find_most_crowded_sample(scores: Scores) -> int:
    """Return the median index of the samples with the most ground-truth objects."""
    truth = scores.details.for_tracks.aligned.truth
    counts = np.bincount(truth.image[~truth.ignore], minlength=1)
    indices = np.flatnonzero(counts == counts.max())
    return int(indices[len(indices) // 2])


def _get_track_matches(scores: Scores) -> BoxPairs:
    if scores.details.for_tracks.track_matches is None:
        raise InputError("there are no tracks to plot: both the labels and the predictions need ids")
    return scores.details.for_tracks.track_matches


def _select_scored_boxes(scores: Scores) -> tuple[BoxTable, BoxTable]:
    _get_track_matches(scores)
    aligned = scores.details.for_tracks.aligned
    return aligned.truth[~aligned.truth.ignore], aligned.predictions[scores.details.for_tracks.match != IGNORED]


def _build_paths(table: BoxTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres sorted by track, and the first row and the id of each track."""
    track_index = TrackIndex.from_table(table, table.tracker_id >= 0)
    rows = track_index.sort_rows()
    starts = np.cumsum(track_index.lengths) - track_index.lengths
    return boxes.get_centres(table.xyxy[rows]), starts, table.tracker_id[rows[starts]]


def _join_polylines(lines: np.ndarray) -> np.ndarray:
    """The x and y coordinates of all polylines, separated by NaN."""
    return np.pad(lines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T


def _annotate_ids(ax: Axes, points: np.ndarray, ids: np.ndarray) -> None:
    if len(ids) <= MAX_ANNOTATED_IDS:
        label_box = {"facecolor": "white", "alpha": 0.75, "pad": 1, "linewidth": 0}
        for point, track_id in zip(points, ids, strict=True):
            ax.annotate(str(track_id), point, xytext=(2, 4), textcoords="offset points", fontsize=8, bbox=label_box)


def _draw_background(ax: Axes, image: np.ndarray | None) -> None:
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    if image is not None:
        height, width = image.shape[:2]
        if (scale := _MAX_BACKGROUND_PIXELS / max(width, height)) < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        ax.imshow(image[..., ::-1], extent=(0, width, height, 0), alpha=0.75)
        ax.set(xlim=(0, width), ylim=(height, 0))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", frameon=False)

"""Tables of scores, for the terminal and for reports."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sitecascade.metrics.detection import DetectionScores
    from sitecascade.metrics.scores import Scores
    from sitecascade.metrics.tracking import TrackingScores

MAX_PRINTED_TRACKS = 30
MAX_PRINTED_CLASSES = 12
_MAX_LISTED_IDS = 4


class TextTable(NamedTuple):
    """Column headers, and rows whose first cell is the row name."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def format_cell(value: object) -> str:
    """Format a float with three decimals, and `None` or NaN as a dash."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _build_detection_table(heading: str, named_scores: Sequence[tuple[str, DetectionScores]], iou: float) -> TextTable:
    columns = {"objects": "objects", "TP": "tp", "FP": "fp", "FN": "fn", "precision": "precision", "recall": "recall"}
    columns |= {"F1": "f1", "accuracy": "accuracy", f"AP{100 * iou:g}": "ap", "AP50": "ap50", "AP75": "ap75"}
    columns |= {"AP50:95": "ap_coco", "VOC AP": "ap_voc"}
    rows = [[name, *(getattr(subset, field) for field in columns.values())] for name, subset in named_scores]
    return TextTable([heading, *columns], rows)


def build_class_table(scores: Scores) -> TextTable:
    """Return a row for each class, and a pooled row if there are several."""
    pooled_rows = [] if len(scores.per_class) == 1 else [("all", scores)]
    return _build_detection_table("class", [*scores.per_class.items(), *pooled_rows], scores.iou)


def build_size_table(groups: Mapping[str, DetectionScores], iou: float) -> TextTable:
    """Return a row for each group of images by object size."""
    return _build_detection_table(
        "images", [(f"{name} ({subset.images})", subset) for name, subset in groups.items()], iou
    )


def build_confusion_table(scores: Scores) -> TextTable:
    """Return the confusion matrix, without the classes that never occur."""
    matrix = scores.confusion
    names = (*scores.class_names, "background")
    indices = [i for i in range(len(names)) if matrix[i].any() or matrix[:, i].any() or i == len(names) - 1]
    rows = [[names[i], *matrix[i, indices].tolist()] for i in indices]
    return TextTable(["predicted \\ true", *(names[i] for i in indices)], rows)


def build_tracking_table(tracking: TrackingScores) -> TextTable:
    """Return the tracking scores of the whole video as one row."""
    ratios = {"MOTA": tracking.mota, "IDF1": tracking.idf1, "HOTA": tracking.hota, "AOS": tracking.aos}
    counts = {"id switches": tracking.id_switches, "false tracks": tracking.false_tracks}
    row = ratios | {"CER": format_small_value(tracking.cer), "TL": tracking.tl} | counts
    return TextTable(["tracking", *row], [["all", *row.values()]])


def build_track_table(tracking: TrackingScores) -> TextTable:
    """Return a row for each ground-truth track."""
    rows = [
        [
            f"{t.class_name} {t.id}",
            t.frames,
            t.tracked,
            t.aos,
            format_small_value(t.cer),
            t.tl,
            _format_ids(t.tracker_ids),
        ]
        for t in tracking.tracks
    ]
    return TextTable(["track", "frames", "tracked", "AOS", "CER", "TL", "tracked as"], rows)


def format_small_value(value: float) -> str:
    """Format a value with four decimals, and NaN as a dash."""
    return "-" if math.isnan(value) else f"{value:.4f}"


def _format_ids(ids: Sequence[int]) -> str:
    omitted_count = len(ids) - _MAX_LISTED_IDS
    return (
        ", ".join(map(str, ids[:_MAX_LISTED_IDS])) + (f" and {omitted_count} more" if omitted_count > 0 else "") or "-"
    )


def is_video(scores: Scores) -> bool:
    """Return whether the scored samples are frames of a video."""
    return scores.details.aligned.samples[0].frame is not None


def format_headline(scores: Scores) -> str:
    """Summarise the sample count, the IoU threshold and the best operating point."""
    kind = "frame" if is_video(scores) else "image"
    text = f"{scores.images:,} {kind}{'s' * (scores.images != 1)}, true positives at IoU {scores.iou:g}."
    if scores.best_f1:
        text += f" Best F1 {scores.best_f1:.3f}, from confidence {scores.best_confidence:.4g}."
    return text


def format_scores(scores: Scores) -> str:
    """Format the headline, the applicable tables and the notes for a terminal."""
    tables = [build_class_table(scores)]
    if len(scores.per_size) > 1 and not is_video(scores):
        tables.append(build_size_table(scores.per_size, scores.iou))
    if 1 < len(scores.per_class) <= MAX_PRINTED_CLASSES:
        tables.append(build_confusion_table(scores))
    if scores.tracking:
        tables.append(build_tracking_table(scores.tracking))
        if len(scores.tracking.tracks) <= MAX_PRINTED_TRACKS:
            tables.append(build_track_table(scores.tracking))
    return "\n\n".join([format_headline(scores), *map(format_table, tables), *scores.notes])


def format_table(table: TextTable) -> str:
    """Format a table as aligned lines of text."""
    rows = [[format_cell(value) for value in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]) for row in rows
    )

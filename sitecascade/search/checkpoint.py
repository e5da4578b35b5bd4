"""The finished trials of a search, stored in its output directory so that it can resume."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.core.files import atomic_path, check_output
from sitecascade.io.video import FrameDirectory, VideoFile
from sitecascade.search.trials import Metrics, Seeds, TrialKey

log = logging.getLogger(__name__)

FORMAT = "sitecascade.search"
VERSION = 2
CHECKPOINT_NAME = "cells.jsonl"
FORMAT_1_BACKUP_NAME = "cells.format1.jsonl"
TABLE_NAME = "results.csv"
MODEL_NAME = "best.npz"
REPORT_NAME = "report.html"
RELEASE_KEY = "sitecascade release"

_FORMAT_1_METRICS = (
    *("ap", "tpr", "train_accuracy", "test_accuracy"),
    *("trees_per_window", "ms_per_picture", "fit_time", "score_time"),
)
_FORMAT_2_METRICS = "mota", "idf1", "hota", "work", "n_pictures"


class Checkpoint:
    """A JSON line with the `identity` of the search, then one for each `finished` trial.

    A search of format 1 has no intervals, and its scores come from another release. If it is complete and has the
    metric `scoring`, it is read as it is, and `is_format_1` is true. Otherwise its file is kept as a backup, and the
    search starts again.
    """

    def __init__(self, directory: Path, identity: Mapping[str, Any], scoring: str) -> None:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"cannot write into {directory}: it is a file")
        if not directory.exists():
            check_output(directory).mkdir()
        self._path = check_output(directory / CHECKPOINT_NAME)
        self.finished: dict[TrialKey, Metrics] = {}
        self.is_format_1 = False
        header = {"format": FORMAT, "version": VERSION, **identity}
        existing = [name for name in (TABLE_NAME, MODEL_NAME, REPORT_NAME) if (directory / name).exists()]
        backup = directory / FORMAT_1_BACKUP_NAME
        if self._path.exists() and self._path.read_bytes().count(b"\n") > 1:  # a header alone protects nothing
            self._read_trials(header)
            if not self.is_format_1 or (TABLE_NAME in existing and scoring in _FORMAT_1_METRICS):
                return
            log.warning("the search of format 1 in %s cannot be continued; starting again", directory)
            self._path.replace(backup)
            self.finished = {}
            self.is_format_1 = False
        elif existing and not backup.exists():
            raise InputError(
                f"{directory} holds a {existing[0]} that this search did not write; choose another directory"
            )
        with atomic_path(self._path) as temporary_path:
            temporary_path.write_bytes(f"{json.dumps(header)}\n".encode())

    def add_trial(self, key: TrialKey, metrics: Metrics) -> None:
        """Append one finished trial."""
        row = {"cell": key.candidate, "split": key.split, "fraction": key.fraction, "seeds": key.seeds, **metrics}
        with self._path.open("ab") as file:
            file.write(f"{json.dumps(row)}\n".encode())

    def _read_trials(self, header: dict[str, Any]) -> None:
        content = self._path.read_bytes()
        complete_lines = content[: content.rfind(b"\n") + 1]  # an interruption may have truncated the last line
        try:
            stored, *rows = map(json.loads, complete_lines.splitlines())
            if stored["format"] != FORMAT:
                raise ValueError
            self.is_format_1 = stored["version"] == 1
            compared = [name for name in header if not (self.is_format_1 and name in ("version", RELEASE_KEY))]
            differences = [name for name in compared if json.dumps(stored.get(name)) != json.dumps(header[name])]
            if not differences:
                self.finished = dict(_parse_row(_migrate_row(row) if self.is_format_1 else row) for row in rows)
        except ValueError, KeyError, TypeError, AttributeError:
            raise InputError(f"{self._path} is corrupt; delete the directory, or choose another") from None
        if differences:
            names = "format version" if "version" in differences else ", ".join(differences)
            directory = self._path.parent
            raise InputError(f"{directory} holds another search (it differs in: {names}); delete it, or choose another")
        if complete_lines != content and not self.is_format_1:
            with self._path.open("r+b") as file:
                file.truncate(len(complete_lines))


def _migrate_row(row: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(_FORMAT_2_METRICS, np.nan) | {"fraction": 1.0, "seeds": Seeds(), "influences": {}} | row


def _parse_row(row: dict[str, Any]) -> tuple[TrialKey, Metrics]:
    metrics: Metrics = {name: float(row[name]) for name in (*_FORMAT_1_METRICS, *_FORMAT_2_METRICS)}
    metrics["roc"] = list(map(float, row["roc"]))
    metrics["influences"] = {name: list(map(float, values)) for name, values in row["influences"].items()}
    return TrialKey(int(row["cell"]), int(row["split"]), float(row["fraction"]), Seeds(*row["seeds"])), metrics


def compute_fingerprint(sets: Sequence[Dataset]) -> str:
    """Return a digest of labels and images, independent of their location. Only images without a file are decoded."""
    digest = hashlib.sha256()
    for data in sets:
        digest.update(repr((data.class_names, len(data), data.video and float(data.video.fps))).encode())
        for sample in data:
            labels = sample.labels
            digest.update(np.r_[sample.frame or 0, len(labels), labels.xyxy.ravel(), labels.class_id].tobytes())
            digest.update(labels.column("ignore").tobytes())
        if (files := _list_files(data)) is None:
            for _, image in data.images():
                digest.update(repr(image.shape).encode() + image.tobytes())
        for path in files or ():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _list_files(data: Dataset) -> Sequence[Path] | None:
    if isinstance(data.video, VideoFile):
        return [data.video.path]
    if isinstance(data.video, FrameDirectory):
        return data.video.files
    paths = [sample.path for sample in data if sample.path]
    return paths if data.video is None and len(paths) == len(data) else None

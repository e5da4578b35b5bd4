"""Record files that a restart continues: JSON lines or CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, check_output
from sitecascade.io.text import escape_spreadsheet_text

type WallClock = Callable[[float], float]  # from stream time to POSIX time, in seconds

_MAX_LINE_BYTES = 2**16


class AppendLog:
    """Append whole records to `path`: CSV with `columns` if it ends in `.csv`, else one JSON object a line.

    Each record gets `run`, which counts the runs that have written to the file, and with `clock` the UTC `timestamp`
    of its field `time_field`. The file is created by the first `write`, or when the context exits without an error.
    """

    def __init__(self, path: PathLike, columns: Sequence[str], time_field: str, clock: WallClock | None) -> None:
        self.path = check_output(path)
        self._columns = ["run", "timestamp", *columns] if self.path.suffix.lower() == ".csv" else None
        self._time_field = time_field
        self._clock = clock
        self._file: io.FileIO | None = None
        self._prefix = self._format_row(self._columns) if self._columns else ""
        self._run = 1
        if self.path.is_file():
            self._resume()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.write([])
        finally:
            if self._file:
                self._file.close()

    def write(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Pass the records to the operating system at once. A failed write leaves no partial record."""
        text = self._prefix + "".join(map(self._format_record, records))
        if self._file and not text:
            return
        try:
            self._file = self._file or io.FileIO(self.path, "a")
            _append_atomically(self._file, text.encode(errors="replace"))
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error
        self._prefix = ""

    def _format_record(self, fields: Mapping[str, Any]) -> str:
        record = {name: round(value, 3) if isinstance(value, float) else value for name, value in fields.items()}
        record["run"] = self._run
        if self._clock:
            moment = datetime.fromtimestamp(round(self._clock(fields[self._time_field]), 3), UTC)
            record["timestamp"] = moment.isoformat(timespec="milliseconds")
        if self._columns is None:
            return json.dumps(record) + "\n"
        return self._format_row(record.get(name) for name in self._columns)

    @staticmethod
    def _format_row(values: Iterable[Any]) -> str:
        cells = [escape_spreadsheet_text(value) if isinstance(value, str) else value for value in values]
        csv.writer(buffer := io.StringIO(), lineterminator="\n").writerow(cells)
        return buffer.getvalue()

    def _resume(self) -> None:
        """Continue the numbering of the runs. Reject a file with other content, which appending would corrupt."""
        head, tail = _read_both_ends(self.path)
        if not head.strip():
            return
        first_line = head.strip().splitlines()[0]
        if self._columns and next(csv.reader([first_line])) != self._columns:
            raise InputError(f"cannot append to {self.path}: its header is not {','.join(self._columns[:4])},...")
        if not self._columns and not first_line.startswith('{"type"'):
            raise InputError(f"cannot append to {self.path}: it is not an event log with one JSON object a line")
        runs = (self._parse_run(line) for line in reversed(tail.splitlines()))
        self._run = next((run + 1 for run in runs if run), 1)
        self._prefix = "" if tail.endswith(("\n", "\r")) else "\n"

    def _parse_run(self, line: str) -> int | None:
        try:
            return int(line.partition(",")[0].strip('"') if self._columns else json.loads(line).get("run", 1))
        except ValueError, AttributeError, TypeError:
            return None


def _read_both_ends(path: Path) -> tuple[str, str]:
    try:
        with path.open("rb") as file:
            head = file.read(_MAX_LINE_BYTES)
            file.seek(max(path.stat().st_size - _MAX_LINE_BYTES, 0))
            return head.decode("utf-8-sig", "replace"), file.read().decode("utf-8-sig", "replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _append_atomically(file: io.FileIO, data: bytes) -> None:
    written = 0
    try:
        while written < len(data):
            written += file.write(data[written:])
    except OSError:
        if written and file.seekable():
            file.truncate(file.tell() - written)
        raise

"""An append-only text file that contains only complete records."""

from contextlib import suppress
from io import FileIO
from pathlib import Path

from sitecascade.core.errors import InputError


class RecordFile:
    """Truncates `path`, and appends to it without buffering, so that a killed process loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records_end = 0
        self._trailer = b""
        try:
            self._file = FileIO(path, "w")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error

    def append_records(self, records: str, trailer: str = "") -> None:
        """Write `records`, and then `trailer`, which the next call overwrites with a trailer that is no shorter.

        If the write fails, the previous content is restored and `InputError` is raised.
        """
        record_bytes = records.encode(errors="replace")
        trailer_bytes = trailer.encode()
        try:
            self._write_at_end(record_bytes + trailer_bytes)
        except OSError as error:
            with suppress(OSError):  # this needs no new disk space
                self._write_at_end(self._trailer)
                self._file.truncate()
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error
        self._records_end += len(record_bytes)
        self._trailer = trailer_bytes

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _write_at_end(self, content: bytes) -> None:
        self._file.seek(self._records_end)
        remaining = memoryview(content)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]

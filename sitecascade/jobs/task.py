"""The interface between a job and whatever runs it."""

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from sitecascade.io.urls import redact_url

APPENDED_ROLES = "events", "counts", "visits"  # outputs that a run continues instead of replacing


@dataclass(frozen=True)
class Task:
    """A video, directory of frames or live source, with the files that its job writes, by role."""

    source: str = field(repr=False)
    outputs: Mapping[str, Path]
    fps: float | None = None
    label: str = ""

    @property
    def name(self) -> str:
        """The source without its credentials, after `label`, which tells streams with equal redacted URLs apart."""
        return f"{self.label} {redact_url(self.source)}" if self.label else redact_url(self.source)


@dataclass(frozen=True)
class JobContext:
    """The cancellation flag and the progress callback of a running job."""

    stop: Event = field(default_factory=Event)
    progress: Callable[[int, int | None], None] = lambda done, total: None

    def report_progress(self, done: int, total: int | None = None) -> None:
        """Report progress, or raise `CancelledError` if `stop` is set. Call it between frames."""
        if self.stop.is_set():
            raise CancelledError
        self.progress(done, total)


Job = Callable[[Task, JobContext], str]

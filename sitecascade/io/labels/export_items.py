"""What the writers are given, and the formatting that they share."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from sitecascade.core.dataset import Sample
from sitecascade.io.labels.directories import strip_image_suffix

logger = logging.getLogger(__name__)

XML_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

# The text of each output file by relative path. A path that ends in a slash is a directory.
TextFiles = dict[str, str]


class Box(NamedTuple):
    """One row of a sample's labels."""

    xyxy: list[float]
    class_id: int
    confidence: float
    track_id: int
    ignore: bool


class ExportItem(NamedTuple):
    """A sample, the file name of its image in the output, and its split or `""`."""

    sample: Sample
    name: str
    split: str

    @property
    def stem(self) -> str:
        return strip_image_suffix(self.name)

    @property
    def suffix(self) -> str:
        return self.name[len(self.stem) :]

    @property
    def split_prefix(self) -> str:
        """The split as the start of a relative path."""
        return f"{self.split}/" if self.split else ""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels; (0, 0) if unknown."""
        return self.sample.size or (0, 0)

    def iterate_boxes(self) -> Iterator[Box]:
        columns = ("xyxy", "class_id", "confidence", "tracker_id", "ignore")
        return map(Box, *(self.sample.labels.column(name).tolist() for name in columns), strict=True)


class ExportSet(NamedTuple):
    """Everything that is written. `is_labelled` is False if the labels are a starting point for a labelling tool."""

    items: list[ExportItem]
    class_names: Sequence[str]
    category_ids: Sequence[int] | None
    is_labelled: bool
    has_images: bool


def format_number(value: float) -> str:
    """Format with at most three decimals, and none for an integer, which some tools require."""
    return f"{value:.3f}".rstrip("0").rstrip(".")


def escape_xml(text: str) -> str:
    """Escape text for an XML element or attribute."""
    return escape(_INVALID_XML_CHARACTER.sub("\ufffd", text))


def join_lines(entries: Iterable[str]) -> str:
    """Put each entry on one line."""
    return "".join(" ".join(entry.splitlines()) + "\n" for entry in entries)


def list_attributes(box: Box, *names: str) -> list[tuple[str, str]]:
    """The CVAT attributes among `names` whose values differ from the default."""
    attributes = []
    if box.track_id >= 0 and "track_id" in names:
        attributes.append(("track_id", str(box.track_id)))
    if box.confidence != 1 and "score" in names:
        attributes.append(("score", f"{box.confidence:.6g}"))
    if box.ignore and "ignored" in names:
        attributes.append(("ignored", "true"))
    return attributes


def warn_if_any(count: int, message: str) -> None:
    """Log what a format cannot represent."""
    if count:
        logger.warning("%s (%d in all)", message, count)

"""One HTML file that embeds its plots and images, and loads no external resource."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import jinja2
import numpy as np

from sitecascade import __version__
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.metrics.tables import format_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JPEG_QUALITY = 88


class Page:
    """A report, built from top to bottom. Every string is shown as text, never parsed as HTML.

    Parameters
    ----------
    title : str
    subtitle : str, optional

    Examples
    --------
    >>> page = Page("Workers", "north camera")
    >>> page.facts({"AP50": 0.91, "frames": 265})
    >>> _ = page.plot("Loss by epoch").plot([3, 2, 1.5])
    >>> "<h1>Workers</h1>" in page.html()
    True
    """

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._add_block("heading", text=text)

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._add_block("text", text=text)

    def note(self, text: str) -> None:
        """Add a highlighted paragraph."""
        self._add_block("note", text=text)

    def facts(self, values: Mapping[str, object]) -> None:
        """Add a row of headline figures."""
        self._add_block("facts", facts=values)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], highlight: int | None = None) -> None:
        """Add a table, with the row of index `highlight` marked. Floats get three decimals, and `None` a dash."""
        self._add_block("table", header=header, rows=list(rows), highlight=highlight)

    def plot(self, caption: str = "", size: tuple[float, float] = (5.4, 3.8)) -> Axes:
        """Add a plot of `size` inches and return its axes. Consecutive plots and images share a row."""
        from matplotlib.figure import Figure  # slow to import

        figure = Figure(size, layout="constrained")
        self._add_block("figure", figure=figure, caption=caption)
        return figure.add_subplot()

    def image(self, image: np.ndarray, caption: str = "") -> None:
        """Add a BGR image at its own size, up to the width of the page."""
        self._add_block("figure", source=_encode_jpeg(image), caption=caption)

    def gallery(self, thumbnails: Iterable[tuple[np.ndarray, str]]) -> None:
        """Add a grid of BGR thumbnails with their captions. A caption may have several lines."""
        self._add_block("gallery", thumbnails=[(_encode_jpeg(image), caption) for image, caption in thumbnails])

    def html(self) -> str:
        """Render the page as HTML."""
        blocks = [
            block | {"source": _encode_svg(block["figure"])} if "figure" in block else block for block in self._blocks
        ]
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("sitecascade.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["cell"] = format_cell
        runs = [(kind, list(run)) for kind, run in groupby(blocks, lambda block: block["kind"])]
        template = environment.get_template("page.html")
        return template.render(title=self.title, subtitle=self.subtitle, runs=runs, version=__version__)

    def save(self, path: PathLike) -> Path:
        """Write the page; an existing file is replaced only by a complete one."""
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(self.html(), encoding="utf-8", errors="replace")
        return Path(path)

    def _add_block(self, kind: str, **contents: Any) -> None:
        self._blocks.append({"kind": kind} | contents)


def escape_math_text(text: str) -> str:
    """Escape text for matplotlib, so that `$` starts no formula and a leading `_` does not hide a legend entry."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " " * printable.startswith("_") + printable.replace("$", r"\$")


def _encode_jpeg(image: np.ndarray) -> str:
    return _format_data_url(
        "image/jpeg", cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
    )


def _encode_svg(figure: Figure) -> str:
    import matplotlib

    # The browser draws the text, with fonts for scripts that matplotlib's own lacks.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "page"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing")
        figure.savefig(buffer := io.BytesIO(), format="svg", dpi=100, metadata={"Date": None})
    return _format_data_url("image/svg+xml", buffer.getvalue())


def _format_data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"

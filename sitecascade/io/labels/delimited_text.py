"""Delimited text as people save it: any separator, blank lines, comments, a title and a header."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from sitecascade.io.labels.values import MAX_COORDINATE_PIXELS, parse_number

_NON_BLANK_LINE = re.compile(r'^(?=.*[^\s,;|"]).*$', re.MULTILINE)
_BOX_COLUMN = re.compile(
    r"(bb|bbox|box)?(c?[xy](min|max|[12c]|tl|br|cent..)?|cent..[xy]|left|top|right|bottom|w|h|width|height)"
)
_NUMBER_WITH_COMMA = re.compile(r"\s*[+-]?\d*,\d+(?:[eE][+-]?\d+)?\s*")
_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_MIN_CELL_COUNT = 4
_MAX_TITLE_LINES = 20
_MAX_LINE_CHARACTERS = 10_000


@dataclass
class DelimitedText:
    """The rows of a table of at least four columns."""

    text: str

    @cached_property
    def _layout(self) -> tuple[int, str]:
        """The offset of the first row, after any title, and the separator."""
        unrecognised_header = None
        lines = list(islice(_NON_BLANK_LINE.finditer(self.text), _MAX_TITLE_LINES))
        for line in lines:
            is_comment = line[0].lstrip(' \t"').startswith("#")
            for separator in ";\t|, ":
                cells = [cell.strip('" ') for cell in _split_line(line[0], separator) if cell.strip()]
                if len(cells) < _MIN_CELL_COUNT:
                    continue
                if sum(bool(_BOX_COLUMN.fullmatch(normalize_column_name(cell))) for cell in cells) >= 4:
                    return line.start(), separator
                if not is_comment and sum(map(is_numeric, cells)) >= 4:
                    return unrecognised_header or (line.start(), separator)
                if not is_comment and separator != " ":
                    unrecognised_header = unrecognised_header or (line.start(), separator)
                break
        start = next((line.start() for line in lines if not line[0].lstrip().startswith("#")), len(self.text))
        return unrecognised_header or (start, ",")

    @property
    def separator(self) -> str:
        """The character between cells."""
        return self._layout[1]

    @property
    def body(self) -> str:
        """The text from the first row on."""
        return self.text[self._layout[0] :].lstrip(" ").removeprefix("#").lstrip(" ")  # a header may be a comment

    @property
    def title(self) -> str:
        """The text above the first row."""
        return self.text[: self._layout[0]]

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether some number has a comma that cannot be a thousands separator."""
        if self.separator == "," and '"' not in self.text:
            return False
        cells = (cell for _, row in self for cell in row if "," in cell and _NUMBER_WITH_COMMA.fullmatch(cell))
        return any(not _GROUPED_THOUSANDS.fullmatch(cell) for cell in cells)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that is neither blank nor a comment."""
        title_line_count = self.title.count("\n")
        lines: Iterator[str] = io.StringIO(self.body)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                cells = list(map(str.strip, row))
                is_comment = cells and cells[0].startswith("#") and sum(map(bool, cells)) < _MIN_CELL_COUNT
                if any(cells) and not is_comment:
                    yield title_line_count + reader.line_num, cells
        except csv.Error as error:
            line_number = title_line_count + reader.line_num
            raise ValueError(f"line {line_number} cannot be split into cells ({error})") from error

    def parse_number(self, cell: str, limit: float = MAX_COORDINATE_PIXELS) -> float:
        """Parse a cell. A mark that could separate either decimals or thousands is an error."""
        if "," in cell and _NUMBER_WITH_COMMA.fullmatch(cell):
            if not self.has_decimal_commas:
                raise ValueError(f"the comma in {cell!r} may mark decimals or thousands; write the number with a point")
            return parse_number(cell.replace(",", "."), limit)
        if self.has_decimal_commas and _GROUPED_THOUSANDS.fullmatch(cell):
            raise ValueError(
                f"the point in {cell!r} may mark decimals or thousands, since other numbers have decimal commas; "
                "write the number without a thousands separator"
            )
        return parse_number(cell, limit)


def is_numeric(cell: str) -> bool:
    """Whether a cell starts like a number, which a column name does not."""
    return bool(re.match(r"[+-]?[.,]?\d", cell))


def normalize_column_name(name: str) -> str:
    """A column name without its case, punctuation and unit."""
    return re.sub(r"[(\[][^()\[\]]*[)\]]|[^a-z0-9]", "", name.lower())


def _split_line(line: str, separator: str) -> list[str]:
    return re.findall(f'\\s*"[^"]*"|[^{separator}]+', line[:_MAX_LINE_CHARACTERS])

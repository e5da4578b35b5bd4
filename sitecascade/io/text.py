"""Reading text files, and escaping user text in CSV cells."""

import re
from pathlib import Path

from sitecascade.core.errors import InputError

MAX_FILE_BYTES = 2**30

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def read_bytes(path: Path) -> bytes:
    """Read a label or configuration file of at most `MAX_FILE_BYTES`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark, and normalise its line endings to line feeds."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def escape_spreadsheet_text(value: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `value` as a formula. For use with `csv.writer`."""
    return f"'{value}" if _FORMULA.match(value) else value


def unescape_spreadsheet_text(cell: str) -> str:
    """Invert `escape_spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_csv_cell(value: str) -> str:
    """Escape `value` and quote it if necessary, for a row that is joined with commas."""
    value = escape_spreadsheet_text(value)
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value

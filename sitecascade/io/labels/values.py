"""Parsers for the scalar values in label files. They raise `ValueError`; the builder adds the file and location."""

import math
from typing import Any

MAX_FRAME_NUMBER = 1_000_000_000
MAX_COORDINATE_PIXELS = 1e7
MAX_ID = 2**53

# Attribute names with which labelling tools mark an ignore region.
IGNORE_ATTRIBUTES = ("ignore", "ignored", "difficult", "iscrowd", "is_crowd")


def format_value(value: object) -> str:
    """Format a value of any size for an error message."""
    if value == "":
        return "an empty value"
    return repr(value)[:60] if value is None or isinstance(value, str | float | int) else f"a {type(value).__name__}"


def parse_number(value: Any, limit: float = MAX_COORDINATE_PIXELS) -> float:
    """Parse a finite number whose magnitude is at most `limit`."""
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"{format_value(value)} is not a number")
    if abs(number) > limit:
        raise ValueError(f"{format_value(value)} is beyond the limit of {limit:,.0f}")
    return number


def parse_integer(value: object) -> int:
    """Parse an integer, which may be written as a float such as `7.0`."""
    number = parse_number(value, MAX_ID)
    if not number.is_integer():
        raise ValueError(f"{format_value(value)} is not an integer")
    return int(number)


def parse_frame_number(value: object) -> int:
    """Parse a 1-based frame number."""
    frame = parse_integer(value)
    if not 1 <= frame <= MAX_FRAME_NUMBER:
        raise ValueError(f"frames count from 1 up to {MAX_FRAME_NUMBER:,}, but this is frame {frame}")
    return frame


def parse_flag(value: object) -> bool:
    """Parse a boolean in any of the spellings that labelling tools use."""
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true", "yes")


def has_ignore_attribute(attributes: dict[Any, Any]) -> bool:
    """Whether one of `IGNORE_ATTRIBUTES` is set."""
    return bool(attributes) and any(parse_flag(attributes.get(name)) for name in IGNORE_ATTRIBUTES)

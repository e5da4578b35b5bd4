"""The lists of `opencv_traincascade`: `info.dat` with boxes in pixels from 0, and `bg.txt` with empty images."""

import re
from pathlib import Path

from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS, AnnotationBuilder
from sitecascade.io.labels.directories import has_image_suffix, read_list_file
from sitecascade.io.labels.values import parse_integer, parse_number
from sitecascade.io.text import read_text

BACKGROUND_LIST_FILES = ("bg.txt", "neg.txt", "negatives.txt", "negative.txt")

_ROW = re.compile(r'"?(.*?\.[A-Za-z]\w{1,3})"?[\s,;]+([-+.\d].*)')
_MAX_ROW_CHARACTERS = 100_000


def is_opencv_row(line: str) -> bool:
    """Whether `line` is an image followed by numbers. With commas, their count must fit too: it could be a CSV."""
    match = _ROW.fullmatch(line.strip()[:_MAX_ROW_CHARACTERS])
    if not match or not has_image_suffix(match[1]):
        return False
    count, *values = _split_cells(match[2])
    if not count.isdecimal() or not all(value.lstrip("-").replace(".", "", 1).isdecimal() for value in values):
        return False
    return not re.search(r"[,;]", line) or (len(count) < 7 and len(values) == 4 * int(count))


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read a list of positives and the background list beside it. Paths are relative to the lists."""
    (path,) = files
    class_id = builder.get_class_id(UNNAMED_CLASS)
    image_indices: dict[str, int] = {}
    with builder.open_source(path):
        for line_number, line in enumerate(read_text(path).split("\n"), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            builder.location = f"line {line_number}"
            match = _ROW.fullmatch(line.strip())
            if not match or not has_image_suffix(match[1]):
                raise ValueError(
                    "an OpenCV row needs an image file, the box count and four numbers per box, separated by spaces"
                )
            name = match[1]
            count, *values = _split_cells(match[2])
            if len(values) != 4 * parse_integer(count):
                raise ValueError(f"{count} boxes need {4 * parse_integer(count)} numbers, but {len(values)} follow")
            if name not in image_indices:
                image_indices[name] = builder.add_image(name)
            for start in range(0, len(values), 4):
                left, top, width, height = map(parse_number, values[start : start + 4])
                builder.add_box(image_indices[name], (left, top, left + width, top + height), class_id)
    for background_list in sorted(file for file in path.parent.iterdir() if file.name.lower() in BACKGROUND_LIST_FILES):
        with builder.open_source(background_list):
            for name in (entry.strip('"') for entry in read_list_file(background_list)):
                if name not in image_indices:
                    image_indices[name] = builder.add_image(name)
                else:
                    builder.add_warning(f"an image is listed twice, or also in {path.name}; its first entry is used")


def _split_cells(text: str) -> list[str]:
    return text.replace(",", " ").replace(";", " ").split()

"""JSON, XML and YAML parsing with errors that name the file and the line."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from sitecascade.core.errors import InputError
from sitecascade.io.text import read_bytes, read_text


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno})") from error


def read_xml(path: Path) -> ElementTree.Element:
    """Parse an XML file and return its root. Expat loads no external entity and limits entity expansion."""
    content = read_bytes(path).strip()
    try:
        return ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        read_text(path)  # raises if the cause is the encoding
        raise InputError(f"{path}, line {error.position[0]}: not valid XML ({ErrorString(error.code)})") from error
    except (LookupError, ValueError) as error:
        raise InputError(
            f'{path}, line 1: this is not declared as UTF-8 text; save the file as UTF-8, with encoding="utf-8"'
        ) from error


def read_yaml(path: Path) -> Any:
    """Parse a YAML file with every scalar as a string, so that a class called `no` or `010` keeps its name."""
    import yaml

    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", None) or error).split())
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML ({cause})") from error

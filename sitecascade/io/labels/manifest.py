"""`sitecascade.json`: links the images of an exported directory to the frames of their video."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sitecascade.io.labels.annotation_builder import AnnotationBuilder
from sitecascade.io.labels.directories import list_dataset_parents
from sitecascade.io.labels.documents import read_json
from sitecascade.io.labels.values import parse_frame_number, parse_number

MANIFEST_FILE = "sitecascade.json"


@dataclass(frozen=True)
class Manifest:
    """The origin of exported frames.

    Attributes
    ----------
    frames : the frame number of each image, by file stem
    video : path of the video, relative to the manifest in the file and absolute once read
    video_fingerprint : see `compute_video_fingerprint`
    fps : the frame rate, if the user declared one
    is_labelled : False if the label files are placeholders for a labelling tool
    """

    frames: dict[str, int] = field(default_factory=dict)
    video: str | None = None
    video_fingerprint: int | None = None
    fps: float | None = None
    is_labelled: bool = True

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"


def compute_video_fingerprint(path: Path) -> int:
    """The size of a video file in bytes, or the number of entries of a frame directory."""
    return sum(not child.name.startswith(".") for child in path.iterdir()) if path.is_dir() else path.stat().st_size


def read_manifest(builder: AnnotationBuilder) -> Manifest | None:
    """Read the manifest beside the labels or their images, if there is one."""
    roots = dict.fromkeys([builder.label_tree.root, builder.image_tree.root])
    directories = [directory for root in roots for directory in (root, *list_dataset_parents(root))]
    path = next((directory / MANIFEST_FILE for directory in directories if (directory / MANIFEST_FILE).is_file()), None)
    if path is None:
        return None
    with builder.open_source(path):
        document = read_json(path)
        return Manifest(
            {stem: parse_frame_number(frame) for stem, frame in document["frames"].items()},
            document.get("video") and str(path.parent / document["video"]),
            document.get("video_fingerprint"),
            parse_number(document.get("fps") or 0) or None,
            bool(document.get("is_labelled", True)),
        )

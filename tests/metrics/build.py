"""Builders of small data sets."""

from sitecascade import Dataset, Detections, Sample


def make_squares(*lefts, size=10, **columns):
    return Detections([[left, 0, left + size, size] for left in lefts], **columns)


def make_image_dataset(labels, classes=("object",), size=None):
    return Dataset([Sample("a.jpg", labels, size=size)], classes)


def make_named_dataset(named):
    return Dataset([Sample(name, labels) for name, labels in named.items()])


def make_video_dataset(numbered, classes=("object",)):
    return Dataset([Sample(f"frame {number}", labels, number) for number, labels in numbered.items()], classes)

"""Conversion to and from `supervision.Detections`. Only `to_supervision` imports that package."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError


def to_supervision(detections: Detections, class_names: Sequence[str] = ()) -> Any:
    """Copy detections into a `supervision.Detections`.

    Parameters
    ----------
    detections : Detections
    class_names : sequence of str, optional
        The names that `class_id` indexes.

    Returns
    -------
    supervision.Detections
        Its `data` holds `velocity`, `ignore` and `class_name`, where they are given.

    Examples
    --------
    >>> to_supervision(Detections([[0, 0, 10, 20]]), ["worker"]).data["class_name"].tolist()  # doctest: +SKIP
    ['worker']
    """
    try:
        import supervision
    except ImportError as error:
        raise InputError("this conversion needs supervision: pip install supervision") from error
    detections = deepcopy(detections)  # supervision changes boxes in place
    data = {name: values for name in ("velocity", "ignore") if (values := getattr(detections, name)) is not None}
    if len(class_names):
        data["class_name"] = np.array(class_names)[detections.class_id]
    return supervision.Detections(
        xyxy=detections.xyxy,
        confidence=detections.confidence,
        class_id=detections.class_id,
        tracker_id=detections.tracker_id,
        data=data,
    )


def from_supervision(detections: Any) -> Detections:
    """Copy a `supervision.Detections`, without its masks.

    Parameters
    ----------
    detections : supervision.Detections

    Returns
    -------
    Detections

    Examples
    --------
    >>> len(from_supervision(to_supervision(Detections([[0, 0, 10, 20]]))))  # doctest: +SKIP
    1
    """
    extra = {name: detections.data.get(name) for name in ("velocity", "ignore")}
    return deepcopy(
        Detections(detections.xyxy, detections.confidence, detections.class_id, detections.tracker_id, **extra)
    )

"""Writer of CVAT XML 1.1."""

from itertools import pairwise

from sitecascade.io.labels.cvat import LABELLED_ELEMENT, TRACK_ID_ATTRIBUTE
from sitecascade.io.labels.export_items import XML_DECLARATION, Box, ExportItem, ExportSet, escape_xml, list_attributes
from sitecascade.io.labels.frame_ranges import format_frame_ranges

_Track = list[tuple[int, Box]]  # frames from 0


def format_cvat_images(export: ExportSet) -> str:
    """The "CVAT for images" format. A set with splits is a project, whose tasks are the subsets."""
    names = list(map(escape_xml, export.class_names))
    subsets = dict.fromkeys(item.split or "default" for item in export.items)
    has_splits = any(item.split for item in export.items)
    mode = "<mode>annotation</mode>"
    if has_splits:
        tasks = "".join(f"<task>{mode}<subset>{subset}</subset></task>" for subset in subsets)
        meta = f"<project><tasks>{tasks}</tasks>{_format_labels(names)}</project>"
    else:
        meta = f"<task><size>{len(export.items)}</size>{mode}{_format_labels(names)}</task>"
    meta += f"<{LABELLED_ELEMENT}/>" if export.is_labelled else ""
    return _format_document(meta, [_format_image(i, item, names, has_splits) for i, item in enumerate(export.items)])


def format_cvat_video(export: ExportSet) -> str:
    """The "CVAT for video" format, for items with increasing frame numbers. Evenly spaced frames give a frame step."""
    names = list(map(escape_xml, export.class_names))
    frames = [(item.sample.frame or 0) - 1 for item in export.items]
    steps = {later - earlier for earlier, later in pairwise(frames)}
    step = steps.pop() if len(steps) == 1 else 1
    width, height = export.items[0].size
    meta = (
        f"<task><size>{(frames[-1] - frames[0]) // step + 1}</size><mode>interpolation</mode>"
        f"<start_frame>{frames[0]}</start_frame><stop_frame>{frames[-1]}</stop_frame>"
        f"<frame_filter>{f'step={step}' if step > 1 else ''}</frame_filter>"
        f"<original_size><width>{width}</width><height>{height}</height></original_size>{_format_labels(names)}</task>"
        f"<{LABELLED_ELEMENT}>{format_frame_ranges(frame + 1 for frame in frames)}</{LABELLED_ELEMENT}>"
    )
    tracks = sorted(_collect_tracks(export.items), key=lambda track: track[0][1].track_id)
    track_ids = [track[0][1].track_id for track in tracks]
    has_unique_ids = -1 not in track_ids and len(set(track_ids)) == len(track_ids)
    element_ids = track_ids if has_unique_ids else range(len(tracks))
    body = [
        _format_track(track, element_id, step, frames[-1], names)
        for track, element_id in zip(tracks, element_ids, strict=True)
    ]
    return _format_document(meta, body)


def _format_document(meta: str, body: list[str]) -> str:
    head = f"{XML_DECLARATION}<annotations>\n  <version>1.1</version>\n  <meta>\n    {meta}\n  </meta>\n"
    return f"{head}{''.join(body)}</annotations>\n"


def _format_labels(escaped_names: list[str]) -> str:
    return (
        "<labels>"
        + "".join(f"\n      <label><name>{name}</name></label>" for name in escaped_names)
        + "\n    </labels>"
    )


def _collect_tracks(items: list[ExportItem]) -> list[_Track]:
    """A CVAT track has one class and one box per frame. A box that fits no track is a track of one frame."""
    tracks: list[_Track] = []
    tracks_by_identity: dict[tuple[int, int], _Track] = {}
    for item in items:
        frame = (item.sample.frame or 0) - 1
        for box in item.iterate_boxes():
            track = tracks_by_identity.get((box.track_id, box.class_id))
            if box.track_id < 0 or track is None or track[-1][0] == frame:
                track = tracks_by_identity[box.track_id, box.class_id] = []
                tracks.append(track)
            track.append((frame, box))
    return tracks


def _format_box(box: Box, leading_attributes: str, *attribute_names: str) -> str:
    left, top, right, bottom = box.xyxy
    children = "".join(
        f'<attribute name="{name}">{value}</attribute>' for name, value in list_attributes(box, *attribute_names)
    )
    corners = f'xtl="{left:.3f}" ytl="{top:.3f}" xbr="{right:.3f}" ybr="{bottom:.3f}"'
    return f'    <box {leading_attributes} occluded="0" {corners} z_order="0">{children}</box>\n'


def _format_image(index: int, item: ExportItem, escaped_names: list[str], has_splits: bool) -> str:
    width, height = item.size
    subset = f' subset="{item.split or "default"}"' if has_splits else ""
    boxes = "".join(
        _format_box(box, f'label="{escaped_names[box.class_id]}"', "track_id", "score", "ignored")
        for box in item.iterate_boxes()
    )
    attributes = f'id="{index}" name="{escape_xml(item.name)}"{subset} width="{width}" height="{height}"'
    return f"  <image {attributes}>\n{boxes}  </image>\n"


def _format_track(track: _Track, element_id: int, step: int, last_frame: int, escaped_names: list[str]) -> str:
    rows = []
    next_frames = [*(frame for frame, _ in track[1:]), last_frame + step]
    for (frame, box), next_frame in zip(track, next_frames, strict=True):
        rows.append(_format_box(box, f'frame="{frame}" keyframe="1" outside="0"', "score", "ignored"))
        if next_frame > frame + step:
            rows.append(_format_box(box, f'frame="{frame + step}" keyframe="1" outside="1"'))
    box = track[0][1]
    identity = "" if box.track_id == element_id else f' {TRACK_ID_ATTRIBUTE}="{box.track_id}"'
    return f'  <track id="{element_id}"{identity} label="{escaped_names[box.class_id]}">\n{"".join(rows)}  </track>\n'

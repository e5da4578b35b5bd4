"""`sitecascade track`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sitecascade.cli import options, safety
from sitecascade.cli.console import announce_compilation, print_message
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset
    from sitecascade.core.detector import Detector


def track(
    output: options.Results,
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="MODEL VIDEO",
            help="A model, then videos, directories of frames, camera indices or stream URLs. With --detections there "
            "is no model, and the video is optional.",
            show_default=False,
        ),
    ] = None,
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="Track the boxes in this file, from any detector.")
    ] = None,
    fps: options.Fps = None,
    frames: options.Frames = None,
    classes: options.Classes = None,
    min_confidence: Annotated[
        float | None,
        Option(metavar="C", min=0, max=1, help="Start tracks from this confidence.  [default, and 0: the model's]"),
    ] = None,
    every: Annotated[
        int, Option(metavar="N", min=1, help="Detect on every Nth frame; the tracker predicts the others.")
    ] = 1,
    tiles: options.Tiles = None,
    kalman: Annotated[Path | None, Option(metavar="FILE", help="Q and R, as `tune` stored them.")] = None,
    offline: Annotated[
        bool, Option("--offline", help="Refine the tracks with later frames before writing. For recorded video.")
    ] = False,
    render: Annotated[
        Path | None, Option(metavar="OUT.mp4", help="Write the video with boxes, ids, paths and headings.")
    ] = None,
    zones: safety.Zones = None,
    machines: safety.Machines = None,
    events: safety.Events = None,
    counts: safety.Counts = None,
    interval: safety.Interval = None,
    visits: safety.Visits = None,
    calibration: safety.Calibration = None,
    anchor: safety.Anchor = "centre",
    safe_distance: safety.SafeDistance = None,
    report: options.Report = None,
    give_up: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, help="Reconnection timeout of a live source.  [default: never]"),
    ] = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="PEM certificates to trust for an HTTPS or RTSPS source.")
    ] = None,
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Videos at a time.  [default: one per CPU]")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Track objects in videos, live sources or stored detections."""
    frame_range = options.parse_frame_range(frames)
    sources = list(arguments or ())
    if detections is None and len(sources) < 2:
        raise InputError("give a MODEL and a VIDEO, or --detections FILE")
    if detections is not None:
        _validate_replay_flags(sources, fps, tiles, render)
    from sitecascade.cli.jobs import VideoJob, run_videos
    from sitecascade.cli.models import open_model, resolve_class_ids
    from sitecascade.core.detector import get_class_names, with_min_confidence
    from sitecascade.io.urls import is_live
    from sitecascade.jobs.inputs import Inputs, find_inputs

    source_path = detections or Path(sources.pop(0))
    if offline and any(map(is_live, sources)):
        raise InputError("--offline needs a recorded video, since a live source has no end")
    inputs = find_inputs(sources, directories_are_videos=True) if sources else Inputs({str(source_path): None}, [])
    if inputs.images:
        raise InputError("single images cannot be tracked; give a video, or the directory that holds its frames")
    detection_source: Detector | Dataset
    if detections is None:
        detected_classes = f"{classes},{machines}" if classes and machines else classes
        detector, _ = open_model(source_path, detected_classes, tiles, inputs.get_threads_per_call(jobs))
        class_ids = resolve_class_ids(classes, get_class_names(detector), source_path)
        detection_source = with_min_confidence(detector, min_confidence or None)  # from 0, any window starts a track
    else:
        detection_source = _load_detections(detections, min_confidence)
        class_ids = resolve_class_ids(classes, detection_source.class_names, detections)
    kalman_settings = {}
    if kalman:
        from sitecascade.search.kalman import load_kalman_settings

        kalman_settings = load_kalman_settings(kalman)
    outputs = {"events": events, "counts": counts, "visits": visits, "report": report}
    monitoring = safety.load_monitoring_options(zones, calibration, machines, anchor, safe_distance, interval, outputs)
    job = VideoJob(
        detection_source,
        writes_tracks=True,
        fps=fps,
        frames=frame_range,
        class_ids=class_ids,
        min_confidence=min_confidence,
        every=every,
        kalman=kalman_settings,
        monitoring=monitoring,
        reconnect_timeout=give_up,
        ca_file=ca_file,
        has_video=bool(sources),
        offline=offline,
    )
    reference_path = monitoring.layout.reference_image if monitoring else None
    input_files = [source_path, kalman, zones, calibration, ca_file, reference_path]
    run_videos(job, inputs, {"output": output, "render": render, **outputs}, [*input_files, *sources], jobs, scheduler)


def _validate_replay_flags(sources: list[str], fps: float | None, tiles: str | None, render: Path | None) -> None:
    if len(sources) > 1 or tiles:
        raise InputError("--detections replaces the model and --tiles, and belongs to one video")
    if not sources and render:
        raise InputError("--render needs the video: sitecascade track --detections FILE VIDEO")
    if not sources and fps is None:
        raise InputError("--detections needs --fps, or the video, to give the time between frames")


def _load_detections(path: Path, min_confidence: float | None) -> Dataset:
    from sitecascade.io.datasets import load_labels
    from sitecascade.pipeline.pipeline import DEFAULT_START_CONFIDENCE

    announce_compilation()
    stored = load_labels(path, results=True)
    max_confidence = max((sample.labels.confidence.max() for sample in stored if len(sample.labels)), default=1)
    if min_confidence is None and max_confidence < DEFAULT_START_CONFIDENCE:
        print_message(
            f"warning: tracks start at confidence {DEFAULT_START_CONFIDENCE}, but the highest in {path} is "
            f"{max_confidence:.2g}; see --min-confidence"
        )
    return stored

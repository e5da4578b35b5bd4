"""`sitecascade detect`."""

from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from sitecascade.cli import options
from sitecascade.cli.console import format_count, print_message, show_progress
from sitecascade.cli.outputs import check_outputs, resolve_output_paths
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from sitecascade.core.dataset import Sample
    from sitecascade.core.detections import Detections
    from sitecascade.core.detector import Detector


def detect(
    model: Annotated[Path, Argument(metavar="MODEL", help="A .npz, .onnx or .pt file.")],
    sources: Annotated[list[str], Argument(metavar="INPUT", help="Videos, images, directories of them or a data set.")],
    output: options.Results,
    frames: options.Frames = None,
    classes: options.Classes = None,
    min_confidence: options.MinConfidence = None,
    tiles: options.Tiles = None,
    split: options.Split = None,
    fps: Annotated[
        float | None, Option(metavar="F", help="The true frame rate. With it, a directory of images is a video.")
    ] = None,
    render: Annotated[
        Path | None, Option(metavar="PATH", help="Render the boxes: into an .mp4, or for images into a directory.")
    ] = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="PEM certificates to trust for an HTTPS or RTSPS source.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Detect objects in videos or images."""
    frame_range = options.parse_frame_range(frames)
    from sitecascade.cli.models import open_model
    from sitecascade.core.detector import get_class_names, with_min_confidence
    from sitecascade.jobs.inputs import find_inputs

    inputs = find_inputs(sources, directories_are_videos=fps is not None, split=split)
    detector, class_ids = open_model(model, classes, tiles, inputs.get_threads_per_call(jobs))
    if inputs.videos:
        from sitecascade.cli.jobs import run_videos
        from sitecascade.jobs.video import VideoJob

        job = VideoJob(detector, False, fps, frame_range, class_ids, min_confidence, ca_file=ca_file)
        run_videos(job, inputs, {"output": output, "render": render}, [model, ca_file, *sources], jobs, scheduler)
        return
    if scheduler:
        raise InputError("--scheduler spreads videos over a cluster; images run on --jobs cores")
    first, last = frame_range or (1, None)
    numbered = {sample.frame or index: sample for index, sample in enumerate(inputs.images, 1)}
    samples = {number: sample for number, sample in numbered.items() if first <= number <= (last or number)}
    if not samples:
        raise InputError(f"the frames start at {first}, but there are only {format_count(len(numbered), 'image')}")
    output = resolve_output_paths({"output": output}, [Path(sources[0]).resolve().stem])[0]["output"]
    render_paths = _resolve_render_paths(render, samples) if render else {}
    input_paths = [model, *sources, *(sample.path for sample in inputs.images)]
    check_outputs([output, *render_paths.values()], input_paths)
    category_ids = None
    if output.suffix.lower() == ".json" and len(sources) == 1:
        from sitecascade.jobs.images import resolve_coco_ids

        identified, category_ids = resolve_coco_ids(
            Path(sources[0]), split, list(samples.values()), get_class_names(detector)
        )
        samples = dict(zip(samples, identified, strict=True))
    detector = with_min_confidence(detector, min_confidence)
    _detect_and_write_images(detector, class_ids, samples, output, render_paths, jobs, category_ids)


def _resolve_render_paths(render: Path, samples: dict[int, Sample]) -> dict[int, Path]:
    from sitecascade.io.images import is_image

    if len(samples) == 1 and is_image(render):
        return dict.fromkeys(samples, render)
    if render.suffix and not render.is_dir():
        raise InputError(f"cannot write {render}: images are rendered into a directory, or with --fps into a video")
    render.mkdir(exist_ok=True)
    names = {number: sample.name.replace("\\", "/").replace("/", "_") for number, sample in samples.items()}
    return {
        n: render / (name if name.lower().endswith((".jpg", ".png")) else f"{name}.jpg") for n, name in names.items()
    }


def _detect_and_write_images(
    detector: Detector,
    class_ids: list[int] | None,
    samples: dict[int, Sample],
    output: Path,
    render_paths: dict[int, Path],
    jobs: int | None,
    category_ids: list[int] | None,
) -> None:
    import cv2

    from sitecascade.core.detector import get_class_names
    from sitecascade.io.images import write_image
    from sitecascade.io.results import open_results
    from sitecascade.jobs.images import detect_images
    from sitecascade.pipeline.frame_loop import filter_classes
    from sitecascade.report.draw import draw_boxes

    if len(samples) > 1:
        cv2.setNumThreads(1)  # one image per core is faster than all cores on each image
    names = get_class_names(detector)
    numbers = list(samples)
    failure_count = 0

    def render_image(index: int, image: np.ndarray, detections: Detections) -> None:
        if render_paths:
            write_image(render_paths[numbers[index]], draw_boxes(image, filter_classes(detections, class_ids), names))

    image_results = detect_images(detector, list(samples.values()), jobs, render_image, may_fork=True)
    with open_results(output, names, category_ids=category_ids) as writer, closing(image_results):
        first = next(image_results)  # forks before the progress bar starts its thread
        with show_progress() as progress:
            for done_count, (number, result) in enumerate(zip(numbers, chain([first], image_results), strict=True), 1):
                progress("Detecting", done_count, len(samples))
                if isinstance(result, InputError):
                    print_message(f"error: {result}")
                    failure_count += 1
                else:
                    detections = filter_classes(result.detections, class_ids)
                    name, image_id = samples[number].name, samples[number].image_id
                    writer.write(detections, frame=number, name=name, size=result.size, image_id=image_id)
        if failure_count == len(samples):
            raise Exit(1)  # inside the block, so that an existing output is kept
    image_count = len(samples) - failure_count
    print_message(f"Wrote {format_count(writer.boxes, 'box')} in {format_count(image_count, 'image')} to {output}")
    if failure_count:
        raise Exit(1)

"""`sitecascade tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sitecascade.cli.console import announce_compilation, print_message, show_progress
from sitecascade.cli.options import Frames, Iou, Preset, parse_numbers, select_samples
from sitecascade.core.files import check_output

_PRINTED_CANDIDATE_COUNT = 10


def tune(
    truth: Annotated[Path, Argument(metavar="TRUTH", help="Labelled tracks.")],
    detections: Annotated[Path, Argument(metavar="DETECTIONS", help="The output of detect for the same video.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.json", help="For track --kalman.")],
    fps: Annotated[float, Option(metavar="F", help="The video's frame rate.")],
    frames: Frames = None,
    q: Annotated[str, Option(metavar="1,2", help="Process noises, in pixels and frames.")] = "1,2,5,10,20,50",
    r: Annotated[str, Option(metavar="1,2", help="Measurement noises, in square pixels.")] = "1,2,5,10,20,50",
    preset: Preset = "default",
    min_confidence: Annotated[
        float, Option(metavar="C", min=0, max=1, help="Minimum confidence of a new track.")
    ] = 0.5,
    iou: Iou = 0.5,
) -> None:
    """Search the Kalman filter's Q and R on labelled tracks."""
    from sitecascade.io.datasets import load_labels
    from sitecascade.search.kalman import search_kalman

    check_output(output, truth, detections)
    process_noise = parse_numbers(q, float, "--q")
    measurement_noise = parse_numbers(r, float, "--r")
    labelled = select_samples(load_labels(truth, results=False), frames)
    predictions = load_labels(detections, results=True)
    announce_compilation()
    with show_progress() as progress:
        result = search_kalman(
            labelled,
            predictions,
            fps,
            process_noise=process_noise,
            measurement_noise=measurement_noise,
            preset=preset,
            start_confidence=min_confidence,
            iou=iou,
            progress=progress,
        )
    result.save(output)
    print(*(f"{name:>7}" for name in ("Q", "R", "HOTA", "MOTA", "IDF1", "AOS", "CER", "TL")))
    for candidate in (*result.cells[:_PRINTED_CANDIDATE_COUNT], result.untuned):
        noises = f"{'untuned':>15}" if candidate.process_noise is None else f"{candidate[0]:7g} {candidate[1]:7g}"
        print(noises, *(f"{value:7.4f}" for value in candidate[2:]))
    print_message(f"Wrote {output}")
    if result.untuned.hota > result.cells[0].hota:
        print_message(f"No candidate beats the untuned {preset} tracker, so run track without --kalman.")

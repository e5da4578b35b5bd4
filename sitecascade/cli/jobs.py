"""Running a `VideoJob` on the videos of a command, and printing the results."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path

import cv2
from typer import Exit

from sitecascade.cli.console import describe_error, format_count, print_message, show_progress, subject
from sitecascade.cli.outputs import check_outputs, resolve_output_paths
from sitecascade.core.errors import InputError
from sitecascade.io.urls import is_live
from sitecascade.jobs.batch import run_batch
from sitecascade.jobs.inputs import Inputs, derive_output_names
from sitecascade.jobs.task import JobContext, Task
from sitecascade.jobs.video import VideoJob as VideoJob

log = logging.getLogger(__name__)


def run_videos(
    job: VideoJob,
    inputs: Inputs,
    outputs: Mapping[str, Path | None],
    input_files: Sequence[Path | str | None],
    n_jobs: int | None,
    scheduler: str | None,
) -> None:
    """Check the outputs, run `job` on each video and print its summary. Exit with status 1 if any failed."""
    sources = list(inputs.videos)
    is_batch = len(sources) > 1
    names = derive_output_names(sources)
    paths = resolve_output_paths(outputs, names)
    check_outputs((path for files in paths for path in files.values()), [*input_files, *sources])
    tasks = [
        Task(source, files, inputs.videos[source], name if is_batch and is_live(source) else "")
        for source, files, name in zip(sources, paths, names, strict=True)
    ]
    # OpenCV's own threads help only on cores that neither another video nor a decoder needs.
    cv2.setNumThreads(max(cv2.getNumberOfCPUs() // len(tasks) - 1, 1))
    failure_count = 0
    with show_progress() as progress:
        run_task = partial(_run_and_summarise, job, is_batch)
        for task, summary, error in run_batch(run_task, tasks, n_jobs=n_jobs, scheduler=scheduler, progress=progress):
            if error is not None and not is_batch:
                raise error
            cause = "" if error is None else describe_error(error)
            print_message(summary or f"error: {cause if task.name in cause else f'{task.name}: {cause}'}")
            failure_count += error is not None
    if failure_count:
        raise Exit(1)


def _run_and_summarise(job: VideoJob, is_batch: bool, task: Task, context: JobContext) -> str:
    subject.set(task.name if is_batch else "")
    summary = job(task, context)
    frames = format_count(summary.frame_count, "frame")
    written = (
        format_count(summary.track_count, "track") if job.writes_tracks else format_count(summary.box_count, "box")
    )
    dropped = f", {summary.dropped_frame_count:,} dropped to keep up" if summary.dropped_frame_count else ""
    message = f"Wrote {written} in {frames} to {summary.path} ({summary.seconds:.1f} s{dropped})"
    if isinstance(summary.interruption, CancelledError):
        log.info("Stopped. %s", message)
        raise summary.interruption
    if summary.interruption:
        raise InputError(f"{summary.interruption}; the {frames} that could be read went to {summary.path}")
    return message

"""Jobs on a Dask cluster whose workers share no disk with the client. Needs the `dask` extra."""

import logging
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import distributed

from sitecascade.core.errors import InputError
from sitecascade.core.files import atomic_path
from sitecascade.io.images import list_images
from sitecascade.jobs.task import APPENDED_ROLES, Job, JobContext, Task

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**25  # a video is sent in chunks, which workers can spill to disk
_MAX_ATTEMPTS = 3
_POLL_SECONDS = 0.05
_MAX_WARNING_COUNT = 10_000


class _Reply(NamedTuple):
    summary: str
    error: str | None
    outputs: dict[str, bytes]
    warnings: list[str]


def run_remotely(client: distributed.Client, job: Job, task: Task, context: JobContext) -> str:
    """Send a task's files to a worker, run `job` there, and write the outputs that it returns, also after an error."""
    source = Path(task.source)
    if not source.exists():
        raise InputError(f"{source}: no such file")
    files = {f"source/{source.name}": source}
    if source.is_dir():
        files = {f"source/{source.name}/{path.name}": path for path in list_images(source)}
    appended = {role: path for role, path in task.outputs.items() if role in APPENDED_ROLES and path.is_file()}
    files |= {f"{role}/{path.name}": path for role, path in appended.items()}
    reply = _submit_with_retries(client, partial(_run_on_worker, job, task), files, context)
    if reply is None:
        raise InputError(f"{source}: its worker was lost {_MAX_ATTEMPTS} times")
    for message in reply.warnings:
        log.warning("%s: %s", source, message)
    for role, content in reply.outputs.items():
        with atomic_path(task.outputs[role]) as temporary:
            temporary.write_bytes(content)
    if reply.error:
        raise InputError(reply.error)
    return reply.summary


def _submit_with_retries(
    client: distributed.Client, function: Any, files: Mapping[str, Path], context: JobContext
) -> _Reply | None:
    for _ in range(_MAX_ATTEMPTS):
        # The scheduler retries a task only if its scattered inputs were not lost with the worker.
        with suppress(CancelledError, distributed.KilledWorker):
            file_chunks = {name: list(_scatter_file(client, path, context)) for name, path in files.items()}
            future = client.submit(function, file_chunks, pure=False)
            while not future.done() and not context.stop.wait(_POLL_SECONDS):
                pass
            if future.done() and future.status != "lost":
                return future.result()
        context.report_progress(0)
    return None


def _scatter_file(client: distributed.Client, path: Path, context: JobContext) -> Iterator[distributed.Future]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            context.report_progress(0)
            yield client.scatter([chunk], hash=False)[0]


def _run_on_worker(job: Job, task: Task, file_chunks: Mapping[str, list[bytes]]) -> _Reply:
    with TemporaryDirectory(prefix="sitecascade-") as directory, _capture_thread_warnings() as records:
        client_paths = {"source": Path(task.source), **task.outputs}
        worker_paths = {role: Path(directory, role, path.name) for role, path in client_paths.items()}
        for path in [*worker_paths.values(), *(Path(directory, name) for name in file_chunks)]:
            path.parent.mkdir(exist_ok=True)
        for name, chunks in file_chunks.items():
            with Path(directory, name).open("wb") as file:
                file.writelines(chunks)
        outputs = {role: worker_paths[role] for role in task.outputs}

        def restore_client_paths(text: str) -> str:
            for role, worker_path in worker_paths.items():
                text = text.replace(str(worker_path), str(client_paths[role]))
            return text

        summary = ""
        error = None
        try:
            summary = restore_client_paths(job(Task(str(worker_paths["source"]), outputs, task.fps), JobContext()))
        except InputError as input_error:
            error = restore_client_paths(str(input_error))
        written = {role: path.read_bytes() for role, path in outputs.items() if path.exists()}
        return _Reply(summary, error, written, [restore_client_paths(record.getMessage()) for record in records])


@contextmanager
def _capture_thread_warnings() -> Iterator[list[logging.LogRecord]]:
    logger = logging.getLogger("sitecascade")
    handler = BufferingHandler(_MAX_WARNING_COUNT)
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)

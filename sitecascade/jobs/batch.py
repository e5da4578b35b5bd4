"""One job for each of several videos, in parallel, where one failure does not stop the others."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import NamedTuple

from sitecascade.core.errors import InputError
from sitecascade.core.parallel import resolve_job_count
from sitecascade.io.urls import is_live
from sitecascade.jobs.task import Job, JobContext, Task


class JobResult(NamedTuple):
    """The summary that the job of a task returned, or the exception that it raised."""

    task: Task
    summary: str | None
    error: Exception | None


def run_batch(
    job: Job,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, int, int | None], None] = lambda label, done, total: None,
) -> Iterator[JobResult]:
    """Run `job` for each task on `n_jobs` threads or on the Dask cluster at `scheduler`; yield results as they finish.

    Jobs never run on the calling thread, so Ctrl-C cannot interrupt a write: each job stops at its next frame.
    """
    stop = Event()
    has_live_source = any(is_live(task.source) for task in tasks)
    with ExitStack() as stack:
        if scheduler is None:
            # A live source never ends, so it cannot be queued behind another.
            thread_count = len(tasks) if has_live_source or len(tasks) == 1 else resolve_job_count(n_jobs)
        elif has_live_source:
            raise InputError("a live source cannot run on a cluster, which sends results back only at the end")
        else:
            from sitecascade.core.dask_client import connect_client
            from sitecascade.jobs.cluster import run_remotely

            client = stack.enter_context(connect_client(scheduler))
            job = partial(run_remotely, client, job)
            thread_count = n_jobs or sum(client.nthreads().values())
        pool = ThreadPoolExecutor(thread_count, "sitecascade-job")
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        futures = {pool.submit(job, task, JobContext(stop, partial(progress, task.name))): task for task in tasks}
        for future in as_completed(futures):
            try:
                result = JobResult(futures[future], future.result(), None)
            except Exception as error:
                result = JobResult(futures[future], None, error)
            yield result

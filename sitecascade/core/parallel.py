"""Parallel maps on threads, with results that do not depend on the thread count."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Map lazily and in order on `n_jobs` threads (`None`: all CPUs), reading about two items ahead per thread."""
    thread_count = resolve_job_count(n_jobs)
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=2 * thread_count)


def thread_map_eager[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Like `thread_map`, but submit all items at once, so that a slow item leaves no thread idle."""
    thread_count = resolve_job_count(n_jobs)
    if thread_count == 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(thread_count)
    try:
        futures = [pool.submit(function, item) for item in items]
        wait(futures, return_when=FIRST_EXCEPTION)  # waking for each result would take the GIL from the workers
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def resolve_job_count(n_jobs: int | None) -> int:
    """Return the worker count for `n_jobs`; `None` and -1 mean every CPU that the process may use."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    import joblib  # slow to import; unlike os.process_cpu_count, it respects a container's CPU quota

    return joblib.cpu_count()

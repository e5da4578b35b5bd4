"""A parallel map on forked processes, for functions that hold the GIL."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Thread
from typing import Any

_MAX_CHUNK_SIZE = 8  # items in one message to a worker

_worker_function: Callable[[int], Any]
_log_records: SimpleQueue[logging.LogRecord] = SimpleQueue()


def fork_map[Result](function: Callable[[int], Result], count: int, n_workers: int) -> Generator[Result]:
    """Compute `map(function, range(count))` on forked workers. Only for a single-threaded program on Linux.

    Item 0 runs in the parent, so that the workers inherit its loaded kernels; they are forked before it is yielded.
    A message that several workers log is logged once.
    """
    first = function(0)
    logged_messages = set()
    pool = ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"), _initialise_worker, (function,))
    try:
        remaining = pool.map(_run_item, range(1, count), chunksize=min(count // (8 * n_workers) + 1, _MAX_CHUNK_SIZE))
        yield first
        for result, records in remaining:
            for record in records:
                if record.msg not in logged_messages:
                    logged_messages.add(record.msg)
                    logging.getLogger(record.name).handle(record)
            yield result
    except BrokenExecutor:
        raise OSError("a worker process was killed, perhaps for lack of memory; try fewer jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialise_worker(function: Callable[[int], Any]) -> None:
    global _worker_function
    _worker_function = function
    logger = logging.getLogger("sitecascade")
    logger.handlers = [QueueHandler(_log_records)]
    logger.propagate = False
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives it, and stops workers between items
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_item(index: int) -> tuple[Any, list[logging.LogRecord]]:
    return _worker_function(index), [_log_records.get() for _ in range(_log_records.qsize())]

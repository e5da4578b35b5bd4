"""Prefetching on a background thread."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[Item](items: Generator[Item], buffer_size: int) -> Generator[Item]:
    """Yield `items`, which a background thread produces up to `buffer_size` ahead. No item may be `None`."""
    pool = ThreadPoolExecutor(1, "sitecascade-reader")
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(buffer_size))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()

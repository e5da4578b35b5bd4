import threading

import pytest

from sitecascade.core.parallel import thread_map, thread_map_eager


def test_thread_map_keeps_the_order_and_bounds_its_read_ahead():
    items = iter(range(1000))
    results = thread_map(str, items, 2)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    results.close()
    assert next(items) < 10


def test_slow_item_does_not_block_other_items():
    last_done = threading.Event()

    def process_item(index):
        if index == 49:
            last_done.set()
        return (index, last_done.wait(10)) if index == 0 else index

    assert thread_map_eager(process_item, range(50), 2) == [(0, True), *range(1, 50)]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_error_of_the_earliest_item_is_raised(n_jobs):
    with pytest.raises(ValueError, match="'x'"):
        thread_map_eager(int, ["1", "x", "2", "y"], n_jobs)

import numpy as np
import pytest

from sitecascade.cascade.training.bounded_sampler import MemoryBoundedSampler


def sample_stream(count, max_bytes):
    sampler = MemoryBoundedSampler(max_bytes)
    for index in range(count):
        if sampler.should_keep_next():
            sampler.add(index, 10)
    return sampler.get_items()


@pytest.mark.parametrize("count", [1, 49, 50, 51, 99, 100, 101, 777, 20_000])
def test_the_capacity_is_filled_with_items_from_the_whole_stream(count):
    items = sample_stream(count, 505)
    assert len(items) == min(count, 50)
    gaps = np.diff([*items, count])
    assert items[0] == 0
    assert gaps.min() > 0
    assert gaps.max() <= 2 * count / len(items)


def test_one_item_is_kept_even_if_it_is_too_large():
    assert sample_stream(5, 3) == [0]

"""An evenly spaced subset of a stream within a byte limit."""

_GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2  # the multiples of it whose fraction lies under any limit are evenly spread


class MemoryBoundedSampler[Item]:
    """Call `should_keep_next` once for each item of the stream, and `add` the item if it returns True."""

    def __init__(self, max_bytes: int) -> None:
        self.seen_count = 0
        self._free_bytes = max_bytes
        self._rank = 0.0
        self._rank_limit = float("inf")
        self._kept: dict[float, tuple[Item, int]] = {}

    def should_keep_next(self, priority: int = 0) -> bool:
        """An item with a higher `priority` is dropped only after all items with a lower one."""
        self._rank = self.seen_count * _GOLDEN_RATIO_FRACTION % 1 - priority
        self.seen_count += 1
        return self._rank < self._rank_limit

    def add(self, item: Item, byte_count: int) -> None:
        """Keep `item`, and drop others until all fit. One is kept whatever its size."""
        self._kept[self._rank] = item, byte_count
        self._free_bytes -= byte_count
        while self._free_bytes < 0 and len(self._kept) > 1:
            self._rank_limit = max(self._kept)
            self._free_bytes += self._kept.pop(self._rank_limit)[1]

    def get_items(self) -> list[Item]:
        """Return the kept items in the order of the stream."""
        return [item for item, _ in self._kept.values()]

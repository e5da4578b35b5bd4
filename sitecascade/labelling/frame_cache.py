"""JPEG-encoded frames for the page, with prefetching of those that it is likely to request next."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextlib import closing, suppress

import cv2

from sitecascade.core.errors import InputError
from sitecascade.labelling.frame_reader import FrameReader

_MAX_BYTES = 200 * 2**20
_JPEG_QUALITY = 95


class FrameCache:
    """A thread-safe least-recently-used cache. Prefetching has a decoder of its own, so it blocks no request."""

    def __init__(self, reader: FrameReader) -> None:
        self._reader = reader.copy()
        self._reader_lock = threading.Lock()
        self._images: OrderedDict[int, bytes] = OrderedDict()
        self._queue: deque[int] = deque()
        self._condition = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_prefetching, args=[reader.copy()], daemon=True)
        self._thread.start()

    def get_jpeg(self, number: int) -> bytes:
        """Return frame `number`, decoding it if it is not cached."""
        with self._condition:
            if number in self._images:
                self._images.move_to_end(number)
                return self._images[number]
            self._queue.clear()  # leaves the CPU to this request
        with self._reader_lock:
            return self._encode_frame(self._reader, number)

    def prefetch(self, numbers: Iterable[int]) -> None:
        """Replace the queue of frames to decode in the background. Numbers outside the video are skipped."""
        with self._condition:
            self._queue = deque(number for number in numbers if 1 <= number <= self._reader.frame_count)
            self._condition.notify()

    def close(self) -> None:
        """Stop prefetching and release the decoders."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()
        with self._reader_lock:
            self._reader.close()

    def _encode_frame(self, reader: FrameReader, number: int) -> bytes:
        image = reader.read_frame(number).image
        content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
        with self._condition:
            self._images[number] = content
            while sum(map(len, self._images.values())) > _MAX_BYTES:
                self._images.popitem(last=False)
        return content

    def _run_prefetching(self, reader: FrameReader) -> None:
        with closing(reader):
            while True:
                with self._condition:
                    self._condition.wait_for(lambda: self._queue or self._is_closed)
                    if self._is_closed:
                        return
                    number = self._queue.popleft()
                    if number in self._images:
                        continue
                with suppress(InputError):  # reported when the page requests the frame
                    self._encode_frame(reader, number)

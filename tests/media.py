"""Small videos whose frames encode their own index, malformed variants, and loopback servers that stream them."""

import base64
import http.server
import random
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import cv2  # isort: skip

import av
import numpy as np

from sitecascade.core.detections import Detections

SIZE = (160, 120)
H264_OPTIONS = {"preset": "veryfast", "g": "25", "bf": "2", "sc_threshold": "0"}


def numbered(index, size=SIZE):
    """Render a frame whose top ten cells encode `index` in binary, with a red square below them on the left."""
    image = np.full((120, 160, 3), (130, 110, 90), np.uint8)
    image[:16] = np.repeat([255 * (index >> bit & 1) for bit in range(10)], 16)[:, None]
    image[16:40, :24] = (20, 20, 220)
    rng = np.random.default_rng(index)
    for x, y in rng.integers((30, 20), (145, 105), (4, 2)):
        image[y : y + 10, x : x + 10] = rng.integers(0, 256, 3)
    return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)


def decode_index(image):
    width = image.shape[1]
    return sum(int(image[6, (2 * bit + 1) * width // 20, 1] > 128) << bit for bit in range(10))


def encode(
    path, images, codec="libx264", pixel_format="yuv420p", ticks=None, options=None, audio_seconds=0, **container
):
    """Write `images` at 25 fps, or at the given `ticks` of 1/25 s."""
    images = [numbered(i) for i in range(images)] if isinstance(images, int) else images
    with av.open(f"file:{path}", "w", container_options=container) as output:
        stream = output.add_stream(
            codec, rate=25, options=dict(options or (H264_OPTIONS if codec == "libx264" else {}))
        )
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        stream.codec_context.thread_count = 1
        if audio_seconds:
            audio = output.add_stream("pcm_s16le", rate=8000, layout="mono")
            for second in range(audio_seconds):
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
                silence.sample_rate, silence.pts = 8000, 8000 * second
                output.mux(audio.encode(silence))
        for i, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = i if ticks is None else ticks[i], Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def set_display_rotation(data, degrees):
    """The bytes of an MP4 file, to be displayed with a clockwise rotation."""
    data = bytearray(data)
    a, b = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[degrees]
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, a << 16, b << 16, 0, -b << 16, a << 16, 0, 0, 0, 1 << 30)
    return data


def overwritten(data):
    start, count = len(data) * 45 // 100, len(data) // 20
    return data[:start] + random.Random(1).randbytes(count) + data[start + count :]


# Intact files with their frame counts; corrupt files whose first frames are valid; files without a frame.
INTACT = {
    **dict.fromkeys(["clean.mp4", "index_last.mp4", "clean.mkv", "clean.ts", "clean.h264", "clean.avi"], 100),
    **dict.fromkeys(["mjpeg.avi", "bframes.avi", "wrong_count.avi", "vfr.mp4", "vfr.mkv", "long_audio.mkv"], 100),
    **dict.fromkeys(["audio.avi", "dropped.avi", "vfr_audio.mkv"], 100),
    **dict.fromkeys(["ten_bit.mp4", "grey.mkv", "grey16.mkv", "odd.mp4", "odd.avi"], 10),
    **dict.fromkeys(["cam_12:30:00.mp4", "clip%03d.mp4", "vid\u00e9o \u65e5\u672c.MP4"], 10),
    "size_change.ts": 50,
}
CORRUPT = [
    *(f"truncated_{name}" for name in ("clean.mp4", "clean.mkv", "clean.avi", "mjpeg.avi", "between_frames.avi")),
    *(f"corrupt_{name}" for name in ("clean.mp4", "clean.mkv", "clean.avi", "mjpeg.avi", "clean.ts")),
]
UNREADABLE = ["empty.mp4", "truncated_index_last.mp4", "notes.txt", "missing.mp4"]
VARIABLE_RATE_TICKS = [i if i < 50 else 50 + 5 * (i - 50) for i in range(100)]


def write_awkward_videos(directory):
    clip, odd = [numbered(i) for i in range(100)], [numbered(i, (161, 121)) for i in range(10)]
    encode(directory / "clean.mp4", clip, movflags="faststart")
    for name in ("index_last.mp4", "clean.mkv", "clean.ts", "clean.h264", "bframes.avi"):
        encode(directory / name, clip)
    encode(directory / "clean.avi", clip, "mpeg4", options={"g": "25"})
    encode(directory / "mjpeg.avi", clip, "mjpeg", "yuvj420p")
    encode(directory / "audio.avi", clip, "mpeg4", audio_seconds=4)
    encode(directory / "dropped.avi", clip, "mpeg4", ticks=VARIABLE_RATE_TICKS)
    encode(directory / "vfr.mp4", clip, ticks=VARIABLE_RATE_TICKS)
    encode(directory / "vfr.mkv", clip, ticks=VARIABLE_RATE_TICKS)
    encode(directory / "vfr_audio.mkv", clip, ticks=VARIABLE_RATE_TICKS, audio_seconds=12)
    encode(directory / "long_audio.mkv", clip, audio_seconds=6)
    encode(directory / "ten_bit.mp4", clip[:10], pixel_format="yuv420p10le")
    encode(directory / "grey.mkv", clip[:10], "ffv1", "gray")
    encode(directory / "grey16.mkv", clip[:10], "ffv1", "gray16le")
    encode(directory / "odd.mp4", odd, pixel_format="yuv444p")
    encode(directory / "odd.avi", odd, "mpeg4")
    short = encode(directory / "short.mp4", clip[:10]).read_bytes()
    parts = [
        encode(directory / "part.ts", [numbered(i, size) for i in span], ticks=span, options={"bf": "0"}).read_bytes()
        for span, size in ((range(25), SIZE), (range(25, 50), (320, 180)))
    ]
    avi = (directory / "clean.avi").read_bytes()
    chunk = avi.index(b"movi") + 4
    for _ in range(60):
        chunk += 8 + (struct.unpack_from("<I", avi, chunk + 4)[0] + 1) // 2 * 2
    wrong_count = bytearray(avi)
    struct.pack_into("<I", wrong_count, avi.index(b"strh") + 40, 250)
    files = {
        **dict.fromkeys(["cam_12:30:00.mp4", "clip%03d.mp4", "vid\u00e9o \u65e5\u672c.MP4"], short),
        **{f"rotated{degrees}.mp4": set_display_rotation(short, degrees) for degrees in (90, 180, 270)},
        "size_change.ts": b"".join(parts),
        "truncated_between_frames.avi": avi[:chunk],
        "wrong_count.avi": wrong_count,
        "empty.mp4": b"",
        "notes.txt": b"1,1,10,10,20,20,1\n" * 200,
    }
    for name in ("clean.mp4", "index_last.mp4", "clean.mkv", "clean.avi", "mjpeg.avi", "clean.ts"):
        data = (directory / name).read_bytes()
        files |= {f"truncated_{name}": data[: len(data) * 6 // 10], f"corrupt_{name}": overwritten(data)}
    for name, data in files.items():
        (directory / name).write_bytes(data)
    return directory


class Camera:
    """A network camera on loopback: H.264 in the container `kind`, or MJPEG, over HTTP with a password.

    Frame i is sent i / 25 s after the camera was made, and its timestamps start again with each connection.
    """

    password = "s3cret-pw"

    def __init__(self, kind="mpegts", render_frame=numbered, fps=25, **muxer_options):
        self.kind = kind
        self.render_frame = render_frame
        self.fps = fps
        self.muxer_options = muxer_options
        self.port = 0
        self.start_time = time.monotonic()
        self.start()

    @property
    def url(self):
        return f"http://admin:{self.password}@127.0.0.1:{self.port}/live"

    def start(self):
        self._stopped = threading.Event()
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _serve(self, listener):
        listener.settimeout(0.05)
        with listener:
            while not self._stopped.is_set():
                with suppress(OSError, av.FFmpegError), listener.accept()[0] as client:
                    if base64.b64encode(f"admin:{self.password}".encode()) in client.recv(4096):
                        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                        self._send(client)
                    else:
                        client.sendall(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="cam"\r\n\r\n')

    def _send(self, client):
        jpeg = self.kind == "mpjpeg"
        muxer_options = {"flush_packets": "1"} | self.muxer_options
        with client.makefile("wb", 0) as sink, av.open(sink, "w", self.kind, muxer_options) as output:
            options = {} if jpeg else {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}
            stream = output.add_stream("mjpeg" if jpeg else "libx264", rate=self.fps, options=options)
            stream.cctx.height, stream.cctx.width = self.render_frame(0).shape[:2]
            stream.cctx.pix_fmt = "yuvj420p" if jpeg else "yuv420p"
            index = first = int((time.monotonic() - self.start_time) * self.fps) + 1
            while not self._stopped.wait(self.start_time + index / self.fps - time.monotonic()):
                frame = av.VideoFrame.from_ndarray(self.render_frame(index), format="bgr24")
                frame.pts = index - first
                output.mux(stream.encode(frame))
                index += 1


@contextmanager
def serve_http(send_response, tls_context=None):
    """Serve on loopback without range requests, calling `send_response(handler)` for each GET. Yields the URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                send_response(self)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}/live/STREAM-KEY"
        finally:
            server.shutdown()


class RedDetector:
    """A detector of the red square, and of a second class that is always in the same corner."""

    class_names_ = ("square", "corner")
    min_confidence_ = 0.5

    def __call__(self, image):
        red = cv2.inRange(image, (0, 0, 180), (60, 60, 255))
        stats = cv2.connectedComponentsWithStats(red)[2][1:]
        boxes = [[x, y, x + width, y + height] for x, y, width, height, area in stats if area > 300]
        return Detections([*boxes, [120, 90, 150, 115]], [0.9] * len(boxes) + [0.6], [0] * len(boxes) + [1])

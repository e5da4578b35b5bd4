"""Reading and writing of image files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.core.images import as_bgr
from sitecascade.io.urls import redact_url

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm"}
)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF")
_JPEG_END_MARKER = b"\xff\xd9"
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
_MAX_BIT_DEPTH_SAMPLE_COUNT = 64


def is_image(path: PathLike) -> bool:
    """Return whether `path` has the suffix of an image file."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def list_images(directory: PathLike, *, recursive: bool = False) -> list[Path]:
    """List the image files of `directory` in natural order (`2.jpg` before `10.jpg`), without hidden files."""
    directory = Path(directory)
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    paths = [
        path
        for path in (directory.rglob("*") if recursive else directory.iterdir())
        if is_image(path) and not path.is_dir() and all(part[0] != "." for part in path.relative_to(directory).parts)
    ]
    return sorted(paths, key=lambda path: (get_natural_sort_key(path.as_posix()), path))


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that compares runs of digits as numbers."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.lower()))]


def image_size(path: PathLike) -> tuple[int, int]:
    """Read the displayed (width, height) in pixels from the header, without decoding the image."""
    with open_image(path) as image:
        # Pillow already reports a TIFF's size as displayed.
        is_transposed = image.format != "TIFF" and _get_orientation(image) in _TRANSPOSING_ORIENTATIONS
        return image.size[::-1] if is_transposed else image.size


def read_image(path: PathLike, *, bit_depth: int | None = None) -> np.ndarray:
    """Read an image as it is displayed: with its EXIF orientation applied, and transparency composited on white.

    Parameters
    ----------
    path : path
        A JPEG, PNG, TIFF, WebP, BMP or PNM file. The content determines the format.
    bit_depth : int, optional
        The number of significant bits, from 8 to 16, of a 16-bit greyscale image. By default 12 if no value exceeds
        4095, and otherwise 16.

    Returns
    -------
    (height, width, 3) uint8 array
        BGR pixels.

    Examples
    --------
    >>> image = read_image("frame.jpg")  # doctest: +SKIP
    """
    if bit_depth is not None and bit_depth not in range(8, 17):
        raise InputError(f"bit_depth must be an integer from 8 to 16, not {bit_depth}")
    with open_image(path) as image:
        content = Path(path).read_bytes() if image.format == "JPEG" and image.mode in ("RGB", "L") else b""
        # OpenCV is faster and releases the GIL, but would fill a truncated JPEG with grey.
        if content.endswith(_JPEG_END_MARKER):
            pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
            if pixels is None:
                raise OSError("the JPEG data is corrupt")
            return pixels
        if _get_orientation(image) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        return _convert_to_bgr(image, bit_depth)


def infer_sequence_bit_depth(paths: Sequence[Path]) -> int | None:
    """Return one `bit_depth` for a sequence from evenly spaced images, or `None` if it is not 16-bit greyscale."""
    with open_image(paths[0]) as image:
        if not image.mode.startswith("I"):
            return None
    max_value = 0
    for path in paths[:: -(-len(paths) // _MAX_BIT_DEPTH_SAMPLE_COUNT)]:
        with suppress(InputError), open_image(path) as image:  # iteration reports a corrupt file
            max_value = max(max_value, int(np.asarray(image).max()))
    return _infer_bit_depth(max_value)


def write_image(path: PathLike, image: np.ndarray) -> None:
    """Write an image atomically.

    Parameters
    ----------
    path : path
        Its suffix selects the format.
    image : (height, width, 3) uint8 array
        BGR pixels.

    Examples
    --------
    >>> write_image("black.png", np.zeros((48, 64, 3), np.uint8))  # doctest: +SKIP
    """
    suffix = Path(path).suffix
    if not is_image(path) or not cv2.haveImageWriter(suffix):
        raise InputError(f"cannot write {path}: use an image suffix such as .jpg or .png")
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(suffix, as_bgr(image))[1].tobytes())


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open an image lazily. An error in opening or decoding it becomes an `InputError` that names the file."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except FileNotFoundError:
        raise InputError(f"{redact_url(str(path))}: no such file") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not an image, or an empty or corrupt one") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, cv2.error) as error:
        raise InputError(f"{path}: cannot read the image: {getattr(error, 'strerror', None) or error}") from None


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags that precede the pixel data."""
    # Pillow would decode a whole PNG to look for a trailing EXIF chunk, which browsers ignore.
    return Image.Exif() if image.format == "PNG" and "exif" not in image.info else image.getexif()


def _get_orientation(image: Image.Image) -> int:
    return read_exif(image).get(ExifTags.Base.Orientation, 1)


def _infer_bit_depth(max_value: int) -> int:
    # Machine-vision cameras store 12 bits in 16; a shift by 8 would leave 16 near-black levels.
    return 12 if max_value < 2**12 else 16


def _convert_to_bgr(image: Image.Image, bit_depth: int | None) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no defined range")
    if image.mode.startswith("I"):
        grey = np.asarray(image)
        shift = (bit_depth or _infer_bit_depth(grey.max())) - 8
        return as_bgr(np.clip(grey >> shift, 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)

"""One image file as upright RGB pixels of a given size, by the rule in docs/images.md."""

import stat
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import cpu_count
from PIL import ExifTags, Image

from ..errors import UserError

try:
    import cv2
except ImportError as error:  # GluonCV's opencv-python has overwritten the headless one, on a server without libGL
    raise UserError(
        f"OpenCV does not load ({error}). Run: pip install --force-reinstall --no-deps 'opencv-python-headless<4.12'"
    ) from None

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_PIXELS = 120_000_000
MAX_THREADS = 8  # each may hold a whole decoded image
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm", ".pbm")
# For each EXIF orientation: whether to transpose, and then the steps along the rows and the columns.
UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS is checked instead
warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata
cv2.setLogLevel(0)
cv2.setNumThreads(1)  # images are already read side by side, and a pool of threads can hang a forked loader


class Decoded(NamedTuple):
    pixels: np.ndarray  # (3, height, width), of uint8 or uint16
    original: tuple[int, int]  # the upright height and width


class BadImage(NamedTuple):
    kind: str
    detail: str


def read_image(path: Path, height: int, width: int) -> Decoded | BadImage:
    if fault := why_unopenable(path):
        return fault
    try:
        # Given a name instead of a file, Pillow scrambles a TIFF that is stored on its side.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as header:
            if header.width * header.height > MAX_PIXELS:
                claim = f"claims {header.width:,} x {header.height:,} pixels, and the limit is {MAX_PIXELS:,} in all"
                return BadImage("image too large", claim)
            if header.format != "MPO" and getattr(header, "is_animated", False):  # an MPO is a photo with a preview
                return BadImage("unsupported image", "holds several frames or pages")
            pixels, orientation = _decode(path, header)
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, cv2.error):
        pixels = None
    if pixels is None:
        return BadImage("damaged image", f"is damaged, or not in a usual form of {', '.join(FORMATS)}")
    if pixels.dtype not in (np.uint8, np.uint16):
        return BadImage(
            "unsupported image", f"has {pixels.dtype} pixels, and only unsigned 8 and 16 bits have a set range"
        )

    pixels = np.atleast_3d(pixels)
    transposed, down, across = UPRIGHT.get(orientation, (0, 1, 1))
    pixels = (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]
    if pixels.shape[2] in (2, 4):
        pixels = _over_grey(pixels)
    resized = np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))
    rgb = np.broadcast_to(resized[:, :, ::-1], (height, width, 3))  # OpenCV's order is BGR
    return Decoded(np.ascontiguousarray(rgb.transpose(2, 0, 1)), (pixels.shape[0], pixels.shape[1]))


def _decode(path: Path, header: Image.Image) -> tuple[np.ndarray | None, int]:
    """The pixels in OpenCV's order, and the EXIF orientation that is still to be applied."""
    exif = Image.Image.getexif(header) if header.format == "PNG" else header.getexif()  # a PNG's own would decode it
    orientation = 1 if header.format == "TIFF" else exif.get(ExifTags.Base.Orientation, 1)  # both libraries turn a TIFF
    is_8_bit_tiff = header.format == "TIFF" and np.max(exif.get(ExifTags.Base.BitsPerSample, 8)) <= 8
    if header.format == "GIF" or (header.has_transparency_data and (is_8_bit_tiff or header.mode in ("1", "L"))):
        # OpenCV's wheels have no GIF. It darkens a TIFF where that is transparent, and misses a PNG's transparent grey.
        return np.array(header.convert("RGBA"))[:, :, [2, 1, 0, 3]], orientation
    # From bytes, since imread takes half a JPEG for a whole one. Only this flag keeps both alpha and 16 bits.
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED), orientation


def why_unopenable(path: Path) -> BadImage | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return BadImage("missing image", "is not a file")
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return BadImage("missing image", "does not exist")
    except OSError as error:
        return BadImage("missing image", f"cannot be opened ({error.strerror})")
    return None


def _over_grey(pixels: np.ndarray) -> np.ndarray:
    """What shows through is mid-grey: black would hide a black drawing, and white a white one."""
    white = np.iinfo(pixels.dtype).max
    colour = np.ascontiguousarray(pixels[:, :, :-1])
    alpha = np.repeat(pixels[:, :, -1:], colour.shape[2], axis=2)
    return cv2.addWeighted(cv2.multiply(colour, alpha, scale=1 / white), 1, white - alpha, 0.5, 0)


def as_16_bits(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint16) * np.uint16(257)


def mean_and_std(image_of: Callable[[int], np.ndarray], rows: np.ndarray) -> tuple[float, float]:
    """Over all pixels of at most 1,000 of these images, read one at a time."""
    images = map(image_of, rows[:: len(rows) // 1000 + 1])
    means, variances = np.array([(image.mean(dtype=float), image.var(dtype=float)) for image in images]).T
    return float(means.mean()), float(np.sqrt(variances.mean() + means.var()))


def on_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like map. It works a little ahead of its reader, so results do not pile up in memory."""
    with ThreadPoolExecutor(min(cpu_count(), MAX_THREADS)) as pool:
        for start in range(0, len(items), 64):
            yield from pool.map(function, items[start : start + 64])


def probe_images() -> list[Any]:
    """Six small generated colour images that are not square, as lists."""
    return np.random.default_rng(0).integers(256, size=(6, 3, 5, 7)).tolist()


def through_files(images: list[Any], height: int, width: int) -> list[Any]:
    """Saved and read again, so that a probe checks the decoding and the resizing too."""
    with tempfile.TemporaryDirectory(prefix="trainbook-") as folder:
        paths = [Path(folder, f"{index}.png") for index in range(len(images))]
        for path, pixels in zip(paths, images, strict=True):
            path.write_bytes(as_png(np.array(pixels, np.uint8)))
        return [read_image(path, height, width) for path in paths]


def shrunk(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.array([cv2.resize(channel, (width, height), interpolation=cv2.INTER_AREA) for channel in pixels])


def shifted(pixels: np.ndarray, down: int, across: int) -> np.ndarray:
    """Moved, with the edge pixels repeated, since the background may be of any colour."""
    height, width = pixels.shape[1:]
    down, across = min(max(down, 1 - height), height - 1), min(max(across, 1 - width), width - 1)
    top, left, bottom, right = max(down, 0), max(across, 0), height + min(down, 0), width + min(across, 0)
    moved = np.empty(pixels.shape, pixels.dtype)
    moved[:, top:bottom, left:right] = pixels[:, top - down : bottom - down, left - across : right - across]
    moved[:, :top], moved[:, bottom:] = moved[:, top, None], moved[:, bottom - 1, None]
    moved[:, :, :left], moved[:, :, right:] = moved[:, :, left, None], moved[:, :, right - 1, None]
    return moved


def rotated(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """About the centre, with zeros in the corners."""
    height, width = pixels.shape[1:]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return np.array([cv2.warpAffine(channel, turn, (width, height)) for channel in pixels])


def for_display(pixels: np.ndarray) -> np.ndarray:
    """At most 256 pixels a side, in 8 bits. Twelve bits in a 16-bit file would look black, so they are brightened."""
    scale = min(256 / max(pixels.shape[1:]), 1)
    pixels = shrunk(pixels, *(max(round(side * scale), 1) for side in pixels.shape[1:]))
    return (pixels >> max(int(pixels.max()).bit_length() - 8, 0)).astype(np.uint8)


def as_png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels[::-1].transpose(1, 2, 0))[1].tobytes()

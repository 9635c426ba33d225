"""Decoding against Pillow, and the cache."""

import hashlib
import io
import os
import pickle
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from trainbook.common.data.image import decoding, pictures
from trainbook.common.data.image.images import rotated, shifted, thumbnail
from trainbook.common.data.image.pictures import PictureReader, PictureSpec, usual_size
from trainbook.common.data.image.store import decode_all, on_threads, store_arrays
from trainbook.common.paths import ROOT

from .pictures import examples_in, rows_in

COLOURS = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)


def read_image(path, height, width):
    return next(decode_all([path], PictureReader(height, width), lambda image: image))


def store_images(paths, size):
    return store_arrays(paths.__iter__, len(paths), PictureReader(*size))


def pixels_of(path, height=6, width=10):
    return read_image(path, height, width).pixels.transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("mode", "extension"),
    [(mode, "png") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [(mode, "tif") for mode in ("RGB", "RGBA", "L", "P", "1")]
    + [("RGB", "jpg"), ("L", "jpg"), ("CMYK", "jpg"), ("P", "gif"), ("P", "bmp"), ("RGB", "webp"), ("L", "pgm")],
)
def test_every_mode_gives_the_rgb_that_pillow_shows(tmp_path, mode, extension):
    path = tmp_path / f"bïld 图.{extension}"
    Image.fromarray(COLOURS).convert(mode).save(path)
    np.testing.assert_allclose(pixels_of(path), np.array(Image.open(path).convert("RGB"), int), atol=2)


@pytest.mark.parametrize(
    ("mode", "extension"),
    [("RGBA", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "webp"), ("RGBA", "tif"), ("LA", "tif"), ("P", "gif")],
)
def test_transparency_shows_mid_grey(tmp_path, mode, extension):
    alpha = np.tile(np.array([0, 255, 255 if extension == "gif" else 100, 0, 255], np.uint8), (6, 2))
    Image.fromarray(np.dstack([COLOURS, alpha])).convert(mode).save(path := tmp_path / f"a.{extension}", lossless=True)
    expected = Image.alpha_composite(Image.new("RGBA", (10, 6), (128, 128, 128)), Image.open(path).convert("RGBA"))
    np.testing.assert_allclose(pixels_of(path), np.array(expected, int)[:, :, :3], atol=2)


@pytest.mark.parametrize(
    ("mode", "extension"),
    [("RGB", "jpg"), ("RGB", "png"), ("L", "png"), ("RGB", "tif"), ("RGBA", "tif"), ("RGB", "webp")],
)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, mode, extension, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{extension}"
    exif[0x0112] = orientation
    Image.fromarray(COLOURS).convert(mode).save(path, exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))).convert("RGB"), int)
    assert upright.shape[:2] == ((10, 6) if orientation > 4 else (6, 10))
    np.testing.assert_allclose(pixels_of(path, *upright.shape[:2]), upright, atol=2)


def test_a_transparent_grey_level(tmp_path):
    Image.fromarray(np.array([[0, 9]], np.uint8)).save(tmp_path / "a.png", transparency=0)
    np.testing.assert_allclose(pixels_of(tmp_path / "a.png", 1, 2)[0, :, 0], [128, 9], atol=1)


def test_resizing_averages_and_takes_height_first(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.png")
    np.testing.assert_allclose(pixels_of(tmp_path / "a.png", 2, 5), COLOURS.reshape(2, 3, 5, 2, 3).mean((1, 3)), atol=1)


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_sixteen_bits_mix_with_eight_and_lose_nothing(tmp_path, extension):
    deep = np.random.default_rng(0).integers(4096, size=(6, 10, 3), dtype=np.uint16)
    images = [COLOURS, COLOURS[::-1], deep, deep[:, :, 0], COLOURS.astype(np.uint16) * 257, COLOURS[:, ::-1]]
    paths = [tmp_path / f"{index}.{extension}" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), np.atleast_3d(image)[:, :, ::-1])
    store = store_images(paths, (6, 10))
    for stored, image in zip(store.pixels, images, strict=True):
        shares = np.broadcast_to(np.atleast_3d(image), deep.shape) / np.iinfo(image.dtype).max
        np.testing.assert_allclose(stored.transpose(1, 2, 0) / 65535, shares, rtol=1e-12)
    assert store.keys()[0] == store.keys()[4] and len(set(store.keys())) == 5
    assert store_images(paths[:2], (6, 10)).pixels.dtype == np.uint8


@pytest.mark.parametrize("extension", ["jpg", "png", "bmp", "webp", "gif", "tif", "ppm", "avif", "heic"])
def test_half_a_file_is_damaged_and_prints_nothing(tmp_path, capfd, extension):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(
        path := tmp_path / f"a.{extension}"
    )
    os.truncate(path, path.stat().st_size // 2)
    assert read_image(path, 8, 8).kind == "damaged image"
    assert capfd.readouterr().err == ""


def test_other_errors(tmp_path):
    (tmp_path / "empty.png").touch()
    Image.fromarray(np.ones((4, 4), np.float32)).save(tmp_path / "float.tif")
    Image.fromarray(COLOURS).save(tmp_path / "pages.tif", save_all=True, append_images=[Image.fromarray(COLOURS)])
    kinds = [read_image(tmp_path / name, 8, 8).kind for name in ("empty.png", "float.tif", "pages.tif", "no.png", ".")]
    assert kinds == ["damaged image", "unsupported image", "unsupported image", "missing image", "missing image"]


def test_an_absurd_size_is_refused_before_decoding(tmp_path, monkeypatch):
    Image.fromarray(COLOURS).save(path := tmp_path / "a.png")
    png = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    monkeypatch.setattr(decoding.imagecodecs, "png_decode", lambda *_: pytest.fail("decoded"))
    assert "claims 30,000 x 30,000" in read_image(path, 8, 8).detail


def test_each_image_is_decoded_once_even_by_runs_at_once_until_it_changes(tmp_path, monkeypatch):
    images = np.random.default_rng(7).integers(256, size=(70, 3, 20, 20), dtype=np.uint8)
    paths = [tmp_path / f"{index}.bmp" for index in range(70)]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image.transpose(1, 2, 0)).save(path)
    decoded = []
    monkeypatch.setattr(pictures, "decode", lambda path, bits: decoded.append(path) or decoding.decode(path, bits))
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(lambda _: store_images(paths, (20, 20)), range(3)))
    assert sorted(decoded) == sorted(paths) and all(np.array_equal(store.pixels, images) for store in stores)
    assert len(pickle.dumps(stores[0])) < images.nbytes / 10

    before = paths[3].stat()
    paths[3].write_bytes(paths[4].read_bytes())
    os.utime(paths[3], ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert np.array_equal(store_images(paths, (20, 20)).pixels[3], images[4])
    assert np.array_equal(stores[0].pixels, images)  # a run in progress keeps what it had


@pytest.mark.parametrize(
    ("sides", "said"),
    [
        ([8, 8], "2 images of 8x8 (height"),
        ([9, 9], "2 images of 9x9, each resized to 8x8 (height"),
        ([9, 8, 8], "3 images of 8x8 (2), 9x9 (1), each resized to 8x8 (height"),
    ],
)
def test_the_sizes_are_described(tmp_path, capsys, sides, said):
    class Small(PictureSpec):
        choose_size = classmethod(lambda *_: (8, 8))

    (tmp_path / "a").mkdir()
    for index, side in enumerate(sides):
        Image.new("RGB", (side, side)).save(tmp_path / f"a/{index}.png")
    rows_in(tmp_path, spec=Small)
    assert capsys.readouterr().out.startswith(said)


@pytest.mark.parametrize(("down", "across"), [(0, 0), (2, -3), (-1, 1), (9, -20)])
def test_a_shift_repeats_the_edges(down, across):
    pixels = np.arange(2 * 4 * 6, dtype=np.uint8).reshape(2, 4, 6)
    padded = np.pad(pixels, [(0, 0), (20, 20), (20, 20)], mode="edge")
    np.testing.assert_array_equal(shifted(pixels, down, across), padded[:, 20 - down :, 20 - across :][:, :4, :6])


def test_a_rotation_is_about_the_centre():
    pixels = np.random.default_rng(0).random((5, 6, 6), np.float32)
    np.testing.assert_allclose(rotated(pixels, 90), np.rot90(pixels, axes=(1, 2)), atol=1e-6)


def test_keys_and_thumbnails_are_of_the_full_size_upright_image(tmp_path):
    image = np.random.default_rng(0).integers(1, 256, size=(32, 48, 3), dtype=np.uint8)
    touched, exif = image.copy(), Image.Exif()
    touched[0, 0, 0] -= 1
    exif[0x0112] = 6
    paths = [tmp_path / name for name in ("a.png", "turned.png", "touched.png", "grey.png", "grey.bmp", "none.png")]
    for path, pixels in zip(
        paths, [image, np.rot90(image), touched, image[:, :, 0], image[:, :, [0] * 3]], strict=False
    ):
        Image.fromarray(pixels).save(path, exif=exif if path.stem == "turned" else b"")
    small, large = store_images(paths, (2, 2)), store_images(paths, (40, 40))
    assert [small.keys().tolist().index(key) for key in large.keys().tolist()] == [0, 0, 2, 3, 3, 5]
    assert small.keys()[0] == hashlib.sha256((image.astype("u2") * 257).transpose(2, 0, 1).tobytes()).digest()[:16]
    assert np.array_equal(small.keys(), large.keys()) and np.array_equal(small.thumbnails(), large.thumbnails())
    np.testing.assert_allclose(
        small.thumbnails()[1], image.reshape(16, 2, 16, 3, 3).mean((1, 3)) @ [0.299, 0.587, 0.114], rtol=1e-5
    )
    assert small.thumbnails().dtype == np.float32 and not small.thumbnails()[5].any()


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f8"])
def test_a_thumbnail_averages_one_side_while_the_other_grows(dtype):
    pixels = np.random.default_rng(0).integers(256, size=(5, 8, 160)).astype(dtype)
    expected = pixels.reshape(5, 8, 16, 10).mean((0, 3)).repeat(2, axis=0)
    np.testing.assert_allclose(thumbnail(pixels), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "usual"),
    [
        ([(6, 9), (6, 9), (20, 20)], (6, 9)),
        ([(8, 12), (12, 8), (10, 10)], (10, 10)),
        ([(8, 60), (9, 70), (10, 80)], (9, 70)),
    ],
)
def test_the_usual_size(tmp_path, sizes, usual):
    (tmp_path / "a").mkdir()
    for index, size in enumerate(sizes):
        Image.fromarray(np.zeros(size, np.uint8)).save(tmp_path / f"a/{index}.png")
    assert usual_size(examples_in(tmp_path)) == usual


def test_array_functions_need_no_decoders():
    code = "import sys, trainbook.common.data.image.images\n"
    code += "print({'tifffile', 'imagecodecs', 'pillow_heif'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_large_arrays_are_not_read_ahead():
    large = np.broadcast_to(0, (3000, 3000))
    items = iter([large] * 10)
    next(on_threads(np.shape, items))
    assert len(list(items)) == 9


def test_reading_images_needs_no_progress_bar():
    """An exported folder holds this code, and should need few packages."""
    code = "import sys, trainbook.common.data.image.pictures; sys.exit('tqdm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)

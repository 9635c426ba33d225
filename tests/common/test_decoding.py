"""Whatever Pillow or tifffile writes reads back the same, or is refused by its cause."""

import io
import struct
from itertools import product

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.image.decoding import decode


def noise(*shape, white=255, seed=0):
    return np.random.default_rng(seed).integers(white + 1, size=shape).astype(np.uint8 if white < 256 else np.uint16)


def shares(path):
    """RGB from 0 to 1."""
    picture = decode(path)
    return np.broadcast_to(picture.pixels, (*picture.pixels.shape[:2], 3)) / np.iinfo(picture.pixels.dtype).max


def refusal(path):
    with pytest.raises(BadArray) as caught:
        decode(path)
    return caught.value.kind, caught.value.detail


def assert_shows(path, expected, within=1e-4):
    found = shares(path)
    np.testing.assert_allclose(found, np.broadcast_to(np.atleast_3d(expected), found.shape), atol=within, rtol=0)


PILLOW_MODES = {
    "png": "1 L LA P RGB RGBA I;16",
    "tif": "1 L LA P PA RGB RGBA RGBX CMYK YCbCr I;16 I;16B",
    "bmp": "1 L P RGB",
    "gif": "1 L P",
    "ppm": "1 L RGB I;16",
    "webp": "L RGB RGBA",
}
PILLOW_OPTIONS = {"tif": [{"compression": each} for each in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")]}


@pytest.mark.parametrize(
    ("extension", "mode"), [(extension, mode) for extension, modes in PILLOW_MODES.items() for mode in modes.split()]
)
def test_what_pillow_writes_without_loss(tmp_path, extension, mode):
    for seed, (options, size) in enumerate(product(PILLOW_OPTIONS.get(extension, [{}]), [(1, 1), (3, 4), (13, 3)])):
        if mode.startswith("I;16"):
            grey = noise(*size, white=65535, seed=seed)
            image, expected = Image.fromarray(grey.astype(">u2" if mode == "I;16B" else "<u2")), grey / 65535
        else:
            image = Image.fromarray(noise(*size, 4 if "A" in mode else 3, seed=seed)).convert(mode)
            backdrop = Image.new("RGBA", image.size, (128, 128, 128))
            expected = np.array(Image.alpha_composite(backdrop, image.convert("RGBA")))[:, :, :3] / 255
        image.save(path := tmp_path / f"a.{extension}", lossless=True, **options)
        assert_shows(path, expected, 2.1 / 255 if "A" in mode or mode == "YCbCr" else 1e-9)


@pytest.mark.parametrize(
    ("extension", "mode", "options"),
    [("jpg", mode, {"progressive": each}) for mode in ("L", "RGB", "CMYK") for each in (False, True)]
    + [("jpg", "RGB", {"keep_rgb": True}), ("jpg", "RGB", {"restart_marker_rows": 1})]
    + [("tif", mode, {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr")]
    + [(extension, mode, {}) for extension in ("webp", "avif", "heic") for mode in ("L", "RGB")],
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_what_pillow_writes_with_loss(tmp_path, extension, mode, options, is_turned):
    smooth = Image.fromarray(noise(2, 3, 3)).resize((96, 64), Image.Resampling.BILINEAR).convert(mode)
    exif = Image.Exif()
    exif[0x0112] = 6 if is_turned else 1
    smooth.save(path := tmp_path / f"a.{extension}", quality=95, exif=exif.tobytes(), **options)
    assert_shows(path, np.rot90(np.array(smooth.convert("RGB")), -1 if is_turned else 0) / 255, 0.05)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb"])
@pytest.mark.parametrize("extra", [None, "unassalpha", "assocalpha", "unspecified"])
@pytest.mark.parametrize("white", [255, 65535])
def test_what_tifffile_writes(tmp_path, photometric, extra, white):
    rng, path = np.random.default_rng(0), tmp_path / "a.tif"
    for seed in range(8):
        size, is_planar = rng.integers(1, 40, 2), seed % 2 == 1
        colour = noise(*size, 3 if photometric == "rgb" else 1, white=white, seed=seed)
        band = noise(*size, 1, white=white, seed=99)
        if extra == "assocalpha" and photometric == "miniswhite":
            band[:] = white  # TIFF does not define any other
        seen = 1 - colour / white if photometric == "miniswhite" else colour / white
        if extra in ("unassalpha", "assocalpha"):
            seen = seen * (band / white) + (1 - band / white) / 2
        if extra == "assocalpha":
            colour = np.rint(colour * (band / white)).astype(colour.dtype)
        stored = np.dstack([colour, band]) if extra else colour
        layout = {"planarconfig": "separate" if is_planar else "contig", "extrasamples": [extra] if extra else None}
        if stored.shape[2] == 1:
            stored, layout = stored[:, :, 0], {}
        tifffile.imwrite(
            path,
            np.moveaxis(stored, 2, 0) if is_planar and layout else stored,
            photometric=photometric,
            compression=[None, "lzw", "zlib", "packbits", "zstd"][rng.integers(5)],
            byteorder="<>"[rng.integers(2)],
            bigtiff=bool(rng.integers(2)),
            tile=(16, 16) if rng.integers(2) else None,
            **layout,
        )
        if extra == "unspecified" and photometric != "rgb":
            assert "2 bands" in refusal(path)[1]
        else:
            assert_shows(path, seen, 2 / white if extra else 1e-9)


def test_a_palette_and_a_preview_in_a_tiff(tmp_path):
    places, palette = noise(5, 7), noise(3, 256)
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(places, photometric="palette", colormap=palette.astype(np.uint16) * 257)
        file.write(places[::2, ::2], subfiletype=1)
    assert_shows(path, palette.T[places] / 255)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.ones((5, 7, 3), np.float32), {"photometric": "rgb"}, "float32"),
        (np.ones((5, 7), np.int16), {}, "int16"),
        (np.ones((5, 7), np.uint32), {}, "uint32"),
        (noise(5, 7, 6), {"photometric": "minisblack", "planarconfig": "contig"}, "6 bands"),
        (noise(5, 7, 6), {"photometric": "rgb", "planarconfig": "contig", "extrasamples": [0, 0, 0]}, "6 bands"),
        (noise(5, 7, 6), {"photometric": "minisblack"}, "several frames or pages"),
    ],
)
def test_a_sound_tiff_is_refused_by_cause(tmp_path, values, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    kind, detail = refusal(tmp_path / "a.tif")
    assert kind == "unsupported image" and cause in detail


def test_other_sound_files_are_not_called_damaged(tmp_path):
    Image.fromarray(noise(8, 8)).save(tmp_path / "a.png", "JPEG2000")
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(noise(8, 8, white=4095), bitspersample=12))
    (tmp_path / "b.jpg").write_bytes(imagecodecs.jpegxl_encode(noise(8, 8)))
    for name, cause in (("a.png", "JPEG2000"), ("b.jpg", "JPEG XL"), ("a.jpg", "12-bit")):
        kind, detail = refusal(tmp_path / name)
        assert kind == "unsupported image" and cause in detail


@pytest.mark.parametrize("maxval", [1, 15, 100, 255, 1023, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P5", "P6"])
def test_maxval_is_white(tmp_path, magic, maxval):
    values = noise(4, 5, 3 if magic == "P6" else 1, white=maxval)
    body = (
        " ".join(map(str, values.flat)).encode() if magic == "P2" else values.astype(f">u{values.itemsize}").tobytes()
    )
    (tmp_path / "a.pnm").write_bytes(f"{magic}\n# a comment\n5 4\n{maxval}\n".encode() + body)
    assert_shows(tmp_path / "a.pnm", values / maxval, 0.51 / np.iinfo(values.dtype).max)


def test_a_transparent_level_in_sixteen_bits(tmp_path):
    Image.fromarray(np.array([[300, 301]], np.uint16)).save(tmp_path / "a.png", transparency=300)
    assert_shows(tmp_path / "a.png", [[0.5, 301 / 65535]])


def test_a_bmp_with_masks_of_its_own(tmp_path):
    colours = noise(1, 5, 3)
    row = b"".join(bytes([0, blue, green, red]) for red, green, blue in colours[0])
    info = struct.pack("<I2i2H6I", 40, 5, 1, 1, 32, 3, len(row), 0, 0, 0, 0)
    masks = struct.pack("<3I", 0xFF000000, 0xFF0000, 0xFF00)
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<3I", 66 + len(row), 0, 66) + info + masks + row)
    assert_shows(tmp_path / "a.bmp", colours / 255)


def jpeg_bytes(**options):
    Image.fromarray(noise(96, 96, 3)).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
def test_a_hole_in_a_jpeg(tmp_path, capfd, options, share):
    whole = jpeg_bytes(**options)
    start = int(share * len(whole))
    (tmp_path / "a.jpg").write_bytes(whole[:start] + bytes(600) + whole[start + 600 :])
    assert refusal(tmp_path / "a.jpg")[0] == "damaged image" and capfd.readouterr().err == ""


def test_padding_in_a_jpeg_does_no_harm(tmp_path):
    whole = jpeg_bytes()
    expected = np.array(Image.open(io.BytesIO(whole))) / 255
    for padded in (whole + b"trailer", whole[:-2] + bytes(99) + whole[-2:], whole[:20] + bytes(3) + whole[20:]):
        (tmp_path / "a.jpg").write_bytes(padded)
        assert_shows(tmp_path / "a.jpg", expected, 1.1 / 255)


def test_zeros_anywhere_in_a_jpeg_are_noticed_though_some_would_decode(tmp_path):
    whole = jpeg_bytes()
    for start in range(700, len(whole) - 200, 37):
        (tmp_path / "a.jpg").write_bytes(whole[:start] + bytes(80) + whole[start + 80 :])
        assert refusal(tmp_path / "a.jpg")[0] == "damaged image"


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_a_flat_jpeg_may_be_mostly_zeros(tmp_path, options):
    grey = np.zeros((512, 512), np.uint8)
    grey[-8:] = 200
    Image.fromarray(grey).save(tmp_path / "a.jpg", **options)
    assert_shows(tmp_path / "a.jpg", grey / 255, 0.01)


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_a_fax(tmp_path, compression):
    ink = noise(9, 21) > 99
    Image.fromarray(ink).save(tmp_path / "a.tif", compression=compression)
    assert_shows(tmp_path / "a.tif", ink)


def test_a_tiff_that_packs_twelve_bits(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[0xFF, 0xF1, 0x23]], np.uint8), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(2)
    assert_shows(path, [[1, 0x123 / 4095]])


@pytest.mark.parametrize("extension", ["png", "webp"])
def test_garbled_exif_data_is_ignored(tmp_path, extension):
    Image.fromarray(noise(4, 6, 3)).save(path := tmp_path / f"a.{extension}", exif=b"not EXIF at all", lossless=True)
    assert_shows(path, noise(4, 6, 3) / 255)

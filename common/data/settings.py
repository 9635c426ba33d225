"""The `data.*` settings. This module is light, so that a mistyped setting is answered at once."""

import codecs
import math
import re
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from ..config.group import SettingsGroup
from ..errors import UserError, require
from .image.bit_depths import require_valid_bits

SEPARATORS = {"tab": "\t", "\\t": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
MAX_SIDE = 1024  # of an image of measurements

# How to read a table. `predict` takes these afresh, since they describe its input and not the model.
TABLE_READING = [f"data.{name}" for name in ("encoding", "separator", "header", "title_rows", "quotes", "sheet")]


def listed_names(setting: str | None) -> list[str]:
    """`a,b`, `[a, b]` and `["a","b"]` are the same list."""
    inner = setting[1:-1] if setting and setting[0] + setting[-1] == "[]" else setting
    return [re.sub(r"""^(['"])(.*)\1$""", r"\2", name.strip()) for name in inner.split(",")] if inner else []


def height_and_width(size: str, least: int, most: int) -> tuple[int, int]:
    """data.size, whose longer side must be within these limits."""
    match = re.fullmatch(r"(\d{1,9})(?: *[xX×,] *(\d{1,9}))?", size.strip("[]() "))
    height, width = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    require(
        min(height, width) > 0 and least <= max(height, width) <= most,
        f"data.size must be a side or height x width, as in 64 or 48x80, with the longer from {least} to {most:,}.",
    )
    return height, width


class Task(StrEnum):
    classification = auto()  # the network gives a logit for each class; the targets are int64, of shape (batch,)
    regression = auto()  # the network gives a number; the targets are standardised floats, of shape (batch, 1)
    multilabel = auto()  # the network gives a logit for each label; the targets are 0.0 or 1.0, in the same shape


TASK_SETTINGS = {Task.classification: "label", Task.regression: "target", Task.multilabel: "multilabel"}  # under `data`
TASK_NOUNS = {Task.classification: "classes", Task.regression: "numbers", Task.multilabel: "several labels"}
LABELLING = (*TASK_SETTINGS.values(), "group")  # the settings that name columns which are not inputs


class Layout(StrEnum):
    """Where an array of three dimensions has its channels."""

    auto = "auto"
    chw = "chw"
    hwc = "hwc"


class Resize(StrEnum):
    area = auto()  # OpenCV's INTER_AREA. The others are Pillow's filters, which are antialiased
    bilinear = auto()
    bicubic = auto()
    lanczos = auto()


class OnBad(StrEnum):
    stop = auto()
    skip = auto()


class Incomplete(StrEnum):
    fill = auto()  # a missing number is estimated from the rest of its row, and a missing category is one more level
    drop = auto()  # the row is left out, as in R


class Order(StrEnum):
    auto = "auto"  # the latest rows of a table in date order; otherwise as `shuffled`
    shuffled = "shuffled"
    ordered = "ordered"  # the last rows are held out, as a series needs


@dataclass
class DataSettings(SettingsGroup):
    test_fraction: float = 0.2  # held out of each class, unless you give a test set
    validation_fraction: float = 0.1  # held out to choose the best epoch
    split_seed: int | None = None  # for the split and the folds; None: `seed`
    folds: int | None = None  # also cross-validate, in this many folds
    on_bad: OnBad = OnBad.stop  # an unusable row stops the run, or is skipped and counted
    near_copies: bool = True  # false: look only for exact copies

    def check(self) -> None:
        require(0 <= (self.split_seed or 0) < 2**31, f"data.split_seed must be from 0 to {2**31 - 1}.")
        require(self.folds is None or self.folds > 1, "data.folds must be at least 2, or null for none.")
        require(
            self.test_fraction >= 0 and self.validation_fraction >= 0,
            "data.test_fraction and data.validation_fraction cannot be negative.",
        )
        require(
            self.test_fraction + self.validation_fraction < 1,
            "data.test_fraction and data.validation_fraction must add up to less than 1, to leave rows to train on.",
        )

    def own_source(self) -> Path | None:
        """What stands for --data, if these settings name the data themselves."""
        return None


@dataclass
class TableSettings(DataSettings):
    """Each None is decided from the file, as docs/tables.md says. Columns go by name or 1-based position."""

    # One of these three names what to predict, and so chooses the task. With none, the recipe does its usual one.
    label: str | None = None  # classes: their column, or a column of 0 and 1 for each
    target: str | None = None  # numbers: their column, or several
    multilabel: str | None = None  # several labels: a column of lists, or a column of 0 and 1 for each label
    exact_labels: bool = False  # true: every spelling is a class, even `Spam` beside `spam`, `NaN` and `a;b`
    encoding: str = "utf-8-sig"  # UTF-8, with or without a byte-order mark
    separator: str | None = None  # comma, semicolon, tab, pipe, space, or any one character
    header: bool | None = None  # whether the first row names the columns
    title_rows: int | None = None  # non-empty rows above the table
    quotes: bool | None = None  # false: a quotation mark is an ordinary character
    decimal: str | None = None  # point or comma
    sheet: str | None = None  # of a workbook
    missing: str | None = None  # numbers that mean missing, as in -999,age:99; `keep` accepts all others as real
    group: str | None = None  # a column whose equal values stay on one side of the split, such as the patient
    split: Order = Order.auto

    def check(self) -> None:
        super().check()
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UserError(f"data.encoding={self.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        if codecs.lookup(self.encoding).name == "utf-8":
            self.encoding = "utf-8-sig"  # or a byte-order mark would become part of the first cell
        require(
            self.separator is None or self.separator in SEPARATORS or len(self.separator.strip('"\r\n')) == 1,
            "data.separator must be comma, semicolon, tab, pipe, space or one character.",
        )
        require(self.decimal in (None, *DECIMAL_MARKS), "data.decimal must be point or comma.")
        require((self.title_rows or 0) >= 0, "data.title_rows cannot be negative.")
        named = [f"data.{name}" for name in TASK_SETTINGS.values() if getattr(self, name)]
        require(len(named) < 2, f"{' and '.join(named)} ask for different tasks. Set only one of them.")

    def task(self, usual: Task) -> Task:
        """The task that these settings ask for."""
        return next((task for task, name in TASK_SETTINGS.items() if getattr(self, name)), usual)


@dataclass
class FeatureSettings(TableSettings):
    """Columns go by name or 1-based position, and several are separated by commas."""

    features: str | None = None  # use only these; None: all that are of use
    drop: str | None = None  # leave these out
    categorical: str | None = None  # take these as categories, whatever they hold
    numeric: str | None = None  # take these as numbers, though they look like codes or lists
    exact_categories: bool = False  # true: `Aa` and `AA`, or `5` and `5.0`, are different categories
    literal: str | None = None  # categories in which `NA` and `None` are real values, and not missing ones
    weights: str | None = None  # a column of weights: a row of weight 2 has half the error variance
    incomplete: Incomplete = Incomplete.fill  # what becomes of a row with a missing feature


@dataclass
class FileSettings(TableSettings):
    root: str | None = None  # where a table's paths start; None: the table's folder

    def check(self) -> None:
        super().check()
        if self.root:  # `resume` may start in another folder
            self.root = str(Path(self.root).expanduser().absolute())


@dataclass
class ImageListSettings(FileSettings):
    image: str | None = None  # a table's column of paths or IDs; by name or 1-based position


@dataclass
class BandSettings(ImageListSettings):
    """For images of measurements. data.image and data.label name a catalogue's columns, or the arrays of a stack."""

    catalogue: str | None = None  # the table or .npy file with a stack's labels; None: the one named after the stack
    size: str | None = None  # a side, or height x width; None: the commonest shape
    resample: bool = False  # true: stretch each cutout to that size, instead of padding or cropping it
    hdu: str | None = "auto"  # the FITS units that hold the bands, as in G,R,I or 1,3; None: the first image
    layout: Layout = Layout.auto  # of an array with bands
    any_scale: bool = False  # true: accept FITS files whose pixel scales differ from each other, or from training's

    def check(self) -> None:
        super().check()
        if self.catalogue:  # `resume` may start in another folder
            self.catalogue = str(Path(self.catalogue).expanduser().absolute())
        if self.size is not None:
            height_and_width(self.size, 4, MAX_SIDE)


@dataclass
class PixelSettings(FileSettings):
    size: str | None = None  # a side, or height x width; None: the recipe chooses
    bits: int | None = None  # how many of their bits the 16-bit files use, such as 12; None: they are not rescaled

    SIDES = (4, 1024)  # the limits of the longer one

    def check(self) -> None:
        super().check()
        require_valid_bits(self.bits)
        self.chosen_size()

    def chosen_size(self) -> tuple[int, int] | None:
        return self.given_size(*self.SIDES)

    def given_size(self, least: int, most: int) -> tuple[int, int] | None:
        return None if self.size is None else height_and_width(self.size, least, most)


@dataclass
class PictureSettings(PixelSettings, ImageListSettings):
    READING = (*TABLE_READING, "data.image", "data.root", "data.bits")  # the settings that `predict` accepts


@dataclass
class PairSettings(PixelSettings):
    """Columns go by name or 1-based position."""

    images: str | None = None  # the two path columns, as in left,right; None: the two that hold image file names
    divisor: str | None = None  # a column to divide the target by; None: the sixth in the six-column form, else none
    reference: str | None = None  # images that may be in every set, such as one background that all pairs use
    hdu: str | None = "auto"  # the FITS units that hold an image's bands, as in G,R,I or 1; None: the first image
    layout: Layout = Layout.auto  # of a FITS or .npy image with bands
    zero: float | None = None  # such images become asinh((value - zero) / scale); None: the median of their pixels
    scale: float | None = None  # None: three times the pixels' spread

    SIDES = (8, 1024)

    def check(self) -> None:
        super().check()
        require(math.isfinite(self.zero or 0), "data.zero must be a finite number.")
        require(self.scale is None or 0 < self.scale < math.inf, "data.scale must be a positive number.")

    @classmethod
    def reading_settings(cls) -> list[str]:
        """Those that `predict` accepts."""
        return [*TABLE_READING, "data.root", "data.images", "data.bits", "data.hdu", "data.layout"]


@dataclass
class TextSettings(TableSettings):
    """data.label may also be `filename`, where each file is a class."""

    text: str | None = None  # the text column, or several, as in title,body; by name or 1-based position

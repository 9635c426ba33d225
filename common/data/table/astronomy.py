"""Astronomers' tables, through astropy: FITS, ECSV, VOTable, IPAC and SExtractor's catalogues."""

from collections.abc import Callable, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...console import listing
from ...errors import needing, require
from ..array.errors import BadArray
from ..array.files import naming_damage
from ..array.fits import open_fits
from ..files import lines
from ..settings import TableSettings
from .typed import Typed

# What each text format is called, astropy's name for it, and how its files begin.
TEXT_FORMATS = [
    ("ECSV", "ascii.ecsv", r"# %ECSV"),
    ("VOTable", "votable", r"(?s)(?=<).*<(\w+:)?VOTABLE"),
    ("IPAC", "ascii.ipac", r"(\\.*\n|\n)*(\|.*\| *\n){1,4} [^|]*$"),
    ("SExtractor", "ascii.sextractor", r"(# +\d+ +[A-Z][A-Z\d_]+\b.*\n){2}"),
]


def read_text_table(path: Path, reader: str, settings: TableSettings) -> Typed:
    with needing("fits"):
        from astropy.io import votable
        from astropy.table import Table, represent_mixins_as_columns
        from astropy.utils.data_info import serialize_context_as

    if reader == "votable":
        tables = dict(enumerate(votable.parse(path).iter_tables(), 1))
        table = _choose(path, tables, lambda table: table.fields, settings).to_table(use_names_over_ids=True)
    else:
        table = Table.read([line.rstrip("\n") for line in lines(path, settings.encoding)], format=reader, guess=False)
    with serialize_context_as("ecsv"):  # so that a coordinate is two columns and a time is one, as in the file
        array = represent_mixins_as_columns(table).as_array()
    return Typed.of_arrays({name: array[name] for name in array.dtype.names})


def is_fits_table(path: Path) -> bool:
    """Whether a FITS file has a table and no image. A damaged file is left for the reader of images to report."""
    with suppress(BadArray), naming_damage(path), open_fits(path) as units:
        return not any(unit.is_image and len(unit.shape) > 1 for unit in units) and bool(_tables(units))
    return False


def read_fits_table(path: Path, settings: TableSettings) -> Typed:
    with open_fits(path) as units:
        tables = _tables(units)
        require(tables, f"{path} is a FITS file without a table.")
        unit = _choose(path, tables, lambda unit: unit.columns, settings)
        return Typed.of_arrays({column.name: _with_nulls(unit.data, column) for column in unit.columns})


def _tables(units: Any) -> dict[int, Any]:
    return {place: unit for place, unit in enumerate(units) if hasattr(unit, "columns") and not unit.is_image}


def _choose(path: Path, tables: dict[int, Any], columns_of: Callable[[Any], Sized], settings: TableSettings) -> Any:
    """The table that the settings give by name or number, or else the only one with several columns."""
    asked = str(settings.sheet or getattr(settings, "hdu", None)).upper()
    places = [place for place, table in tables.items() if asked in (str(place), (table.name or "").upper())]
    if not settings.sheet:  # data.hdu may be meant for the images
        likely = [place for place, table in tables.items() if len(columns_of(table)) > 1] or list(tables)
        places = [place for place in places if place in likely] or likely
    held = listing(f"{place} {table.name or ''}".strip() for place, table in tables.items())
    require(len(places) == 1, f"{path}: choose a table with data.sheet, by its number or name. Tables: {held}.")
    return tables[places[0]]


def _with_nulls(data: Any, column: Any) -> np.ndarray:
    """A column, masked at its nulls. They are found among the stored values, since astropy makes numbers of them."""
    stored = data.view(np.ndarray)[column.name]
    if column.ascii:
        is_null = np.isin(np.char.strip(stored), [b"", str(column.null or "").strip().encode()])
    else:
        is_null = stored == (0 if column.format.endswith("L") else column.null)
    values = np.asarray(data[column.name])
    if values.dtype.kind == "u" and not is_null.any():
        is_null = values == column.null  # astropy itself writes an unsigned column's null without the offset
    return np.ma.masked_array(values, is_null if is_null.shape == values.shape else False)

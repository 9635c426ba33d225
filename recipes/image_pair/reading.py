"""The user's lists and images to checked pairs, for training and for prediction."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.data.array.files import is_array_file
from trainbook.common.data.array.fits import AUTO
from trainbook.common.data.dataset import Input, Labelled, Lazy
from trainbook.common.data.files import fingerprint
from trainbook.common.data.image.bit_depths import require_one_depth
from trainbook.common.data.image.images import BadImage, as_16_bits, usual_size
from trainbook.common.data.image.inputs import ImageSource, image_source, read_images
from trainbook.common.data.image.store import ImageStore, store_images
from trainbook.common.data.row_errors import RowErrors, stop_or_skip
from trainbook.common.data.settings import Layout, listed_names
from trainbook.common.data.splits import Arrangement, Subset
from trainbook.common.data.table.targets import Sources, table_subsets
from trainbook.common.errors import require
from trainbook.common.runs.csv_out import write_csv

from .config import Config
from .data import PairRows, PairSpec
from .flux import Flux, choose_flux, store_arrays
from .linked_splits import linked_rows
from .pair_list import PairList, read_labelled, read_unlabelled
from .planes import PlaneStore


def read(config: Config, data: Path, test_data: Path | None, needs_references: bool = True) -> PairRows:
    settings, tables = config.data, table_subsets(data, test_data)
    first, layout = read_labelled(tables[Subset.train], settings, None)
    lists = [first, *(read_labelled(tables[each], settings, layout)[0] for each in tables if each != Subset.train)]
    settings.root = settings.root and str(first.root.absolute())  # `resume` may start in another folder
    files = [first.locate(name) for name in sorted(set(first.names.flat))]
    flux, shape = None, None
    if 2 * sum(map(is_array_file, files)) >= len(files):
        flux, shape = choose_flux(files, settings)
    if settings.size is None:
        config.resolve_size(*(shape or usual_size(files)))
    store, pairs, places = decode(lists, settings.height_and_width(), settings.bits, flux)

    sizes, targets = [len(each.lines) for each in lists], np.concatenate([each.targets for each in lists])
    errors = {sum(sizes[:index]) + row: found for index, each in enumerate(lists) for row, found in each.errors.items()}
    unusable = dict.fromkeys(np.flatnonzero(np.isnan(targets[:, 0])).tolist(), "no target")
    unusable |= stop_or_skip(errors, settings, next(filter(None, (each.advice() for each in lists)), ""))
    require(len(unusable) < len(targets), f"No row can be used. The first: {unusable.get(0)}{first.advice()}")
    require_one_depth(store.peaks, [str(path.parent) for path in places])
    store.describe()
    references = {first.locate(name) for name in listed_names(settings.reference)}
    references = references if needs_references else references & set(places)
    require(references <= set(places), "data.reference names an image that no pair uses. Spell it as the list does.")

    sources, paths = Sources(tables, sizes, data), np.vstack([each.names for each in lists])
    names = layout.target_names()
    return PairRows(
        inputs=PlaneStore(config.model.name, store, pairs),
        names=Lazy(sources.name_of, len(pairs)),
        targets=targets if len(names) > 1 else targets[:, 0],
        target_name=names if len(names) > 1 else names[0],
        captions=Lazy(partial(caption, sources, paths), len(pairs)),
        given=np.repeat(list(tables), sizes),
        unusable=unusable,
        fingerprint=fingerprint((subset.name, path) for subset, path in tables.items()) + store.fingerprint,
        write_examples=partial(write_examples, first.root, paths),
        example=sources.example(),
        arrangement=first.dated.arrangement(len(pairs)) if first.dated else Arrangement(),
        store=store,
        pairs=pairs,
        paths=paths,
        groups=np.concatenate([each.groups for each in lists]),
        references=[places[path] for path in references],
        columns=layout.images if layout.has_header else [],
        flux=flux,
    )


def read_labels(source: Path, spec: PairSpec, config: Config) -> Labelled:
    rows = read(config, source, None, needs_references=False)
    return Labelled.of(rows)._replace(groupings=[linked_rows(rows)])


def decode(
    lists: list[PairList], size: tuple[int, int], bits: int | None, flux: Flux | None
) -> tuple[ImageStore, np.ndarray, dict[Path, int]]:
    """The images, each row's two places among them, and each path's place. A bad image is an error in its rows."""
    located = [{name: each.locate(name) for name in set(each.names.flat)} for each in lists]
    paths = sorted({path for found in located for path in found.values()}, key=natural_order)
    store = store_arrays(paths, size, flux) if flux else store_images(paths, size, bits)
    places, pairs = {path: place for place, path in enumerate(paths)}, []
    for each, found in zip(lists, located, strict=True):
        pairs.append(np.array([places[found[name]] for name in each.names.flat]).reshape(-1, 2))
        # A row that could not be read has no paths, and one that is left out for lack of a target needs none.
        wanted = each.names.any(axis=1).astype(bool) & np.isin(np.arange(len(each.lines)), list(each.errors))
        wanted |= ~np.isnan(each.targets[:, 0])
        for row, which in np.argwhere(np.isin(pairs[-1], list(store.errors)) & wanted[:, None]).tolist():
            each.add_error(row, each.names[row, which], store.errors[pairs[-1][row, which]])
    return store, np.vstack(pairs), places


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """frame9 comes before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", str(path)))], path


def caption(sources: Sources, paths: np.ndarray, row: int) -> str:
    return f"{sources.name_of(row)}: {paths[row, 0]}, {paths[row, 1]}"


def write_examples(root: Path, paths: np.ndarray, folder: Path, rows: np.ndarray) -> Path:
    for path in paths[rows].flat:
        (folder / "examples" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, folder / "examples" / path)
    write_csv(folder / "examples/pairs.csv", ["first", "second"], paths[rows])
    return folder / "examples/pairs.csv"


def read_inputs(source: Path | Sequence[Any], spec: PairSpec, task: Any, config: Config) -> Iterator[Input]:
    errors: RowErrors = {}
    if isinstance(source, Path):
        require(source.is_file(), f"{source} is a folder. Name a list of pairs.")
        listed = read_unlabelled(source, config.data, spec.columns)
        sources: list[ImageSource] = [listed.locate(name) for name in listed.names.flat]
        errors = listed.errors
    else:
        sources = [image for number, item in enumerate(source, 1) for image in two_images(item, number, spec, config)]
    unreadable = set(errors)
    images = prepared_images(sources, spec, config)
    for row, pair in enumerate(zip(images, images, strict=True)):
        for which, image in enumerate(pair):
            if isinstance(image, BadImage) and row not in unreadable:
                if isinstance(source, Path):
                    listed.add_error(row, listed.names[row, which], image)
                else:
                    errors.setdefault(row, []).append(
                        (image.kind, f"Item {row + 1}: image {which + 1} {image.detail}.")
                    )
        usable = [image if spec.flux else as_16_bits(image) for image in pair if isinstance(image, np.ndarray)]
        yield Input(str(row + 1), None if row in errors else spec.planes(np.concatenate(usable)))
    stop_or_skip(errors, config.data, listed.advice() if isinstance(source, Path) else "")


def prepared_images(sources: list[ImageSource], spec: PairSpec, config: Config) -> Iterator[np.ndarray | BadImage]:
    """As in training, but for the settings that say how the new files differ."""
    settings, flux = config.data, spec.flux
    if not flux:
        return read_images(sources, (spec.height, spec.width), settings.bits or spec.bits, spec.peaks)
    hdu = flux.hdu if settings.hdu == AUTO else settings.hdu
    layout = flux.layout if settings.layout == Layout.auto else settings.layout
    return replace(flux, hdu=hdu, layout=layout).images(sources, spec.height, spec.width)


def two_images(item: Any, number: int, spec: PairSpec, config: Config) -> list[ImageSource]:
    """An item of a list from Python."""
    is_pair = (isinstance(item, tuple | list) or np.ndim(item) > 0) and len(item) == 2
    require(is_pair, f"Item {number} must be a pair of images, each a path or an array. Put a lone pair in a list.")
    images = [
        image if spec.flux and hasattr(image, "__array__") else image_source(image, f"An image of item {number}")
        for image in item
    ]
    root = Path(config.data.root or "").expanduser()
    return [root / image if isinstance(image, Path) else image for image in images]

"""The user's lists and images to checked, split pairs in a memory map."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.files import fingerprint
from trainbook.common.data.image.bit_depths import peak_range, require_one_depth
from trainbook.common.data.image.images import mean_and_std, usual_size
from trainbook.common.data.image.store import ImageStore, store_images
from trainbook.common.data.labels import NEVER_A_NAME, label_key
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import listed_names
from trainbook.common.data.splits import Split, Subset
from trainbook.common.data.table.targets import Sources, table_subsets
from trainbook.common.errors import require
from trainbook.common.tasks.scores import root_mean_square

from .augment import views
from .config import Config
from .linked_splits import NO_LINK, Links, split_linked
from .pair_list import PairList, read_labelled
from .spec import Spec

Forward = Callable[[np.ndarray], np.ndarray]


@dataclass
class Data:
    store: ImageStore
    pairs: np.ndarray  # (rows, 2): places in the store
    names: np.ndarray  # (rows, 2): the paths as written
    targets: np.ndarray
    split: Split
    spec: Spec
    sources: Sources
    fingerprint: str

    def labels(self) -> np.ndarray:
        """The targets at about unit size, so that one learning rate suits any units."""
        return ((self.targets - self.spec.target_mean) / self.spec.target_std).astype(np.float32)

    def predict(self, forward: Forward, rows: np.ndarray, batch_size: int) -> np.ndarray:
        starts = range(0, len(rows), batch_size)
        batches = (self.store.pixels[self.pairs[rows[start : start + batch_size]]] for start in starts)
        return np.concatenate([np.empty(0), *(values_of(forward, batch, self.spec) for batch in batches)])


def standardise(pixels: np.ndarray, spec: Spec) -> np.ndarray:
    white = np.iinfo(pixels.dtype).max
    values = np.subtract(pixels, spec.pixel_mean * white, dtype=np.float32, order="C")
    values *= 1 / (spec.pixel_std * white)
    return values


def values_of(forward: Forward, pixels: np.ndarray, spec: Spec) -> np.ndarray:
    """Predictions in the target's units, for (pairs, 2, 3, height, width) pixels."""
    pairs = pixels.reshape(-1, 6, spec.height, spec.width)
    outputs = [forward(standardise(view, spec))[:, 0] for view in views(pairs, spec.symmetries)]
    return np.mean(outputs, axis=0, dtype=np.float64) * spec.target_std + spec.target_mean


def load(config: Config, data: Path, test_data: Path | None) -> Data:
    """Read, decode and split, say what was found, and resolve the settings that depend on it."""
    settings, sides = config.data, table_subsets(data, test_data)
    first, layout = read_labelled(sides[Subset.train], settings, None)
    lists = [first, *(read_labelled(path, settings, layout)[0] for side, path in sides.items() if side != Subset.train)]
    settings.root = settings.root and str(first.root.absolute())  # `resume` may start in another folder

    if settings.size is None:
        config.resolve_size(*usual_size([first.locate(name) for name in sorted(set(first.names.flat))]))
    store, pairs, places = decode(lists, settings.height_and_width(), settings.bits)
    sizes = [len(each.lines) for each in lists]
    starts = np.cumsum([0, *sizes]).tolist()
    errors = {
        start + row: found for start, each in zip(starts, lists, strict=False) for row, found in each.errors.items()
    }
    targets, names = np.concatenate([each.targets for each in lists]), np.vstack([each.names for each in lists])
    unusable = dict.fromkeys(np.flatnonzero(np.isnan(targets)).tolist(), "no target")
    unusable |= stop_or_skip(errors, settings, next(filter(None, (each.advice() for each in lists)), ""))
    require(len(unusable) < len(targets), f"No row can be used. The first: {unusable.get(0)}{first.advice()}")
    require_one_depth(store.peaks, [str(path.parent) for path in places])
    store.describe()

    references = [first.locate(name) for name in listed_names(settings.reference)]
    require(
        set(references) <= set(places), "data.reference names an image that no pair uses. Spell it as the list does."
    )
    links = link(store, pairs, np.concatenate([each.groups for each in lists]), [places[path] for path in references])
    given = np.repeat(list(sides), sizes)
    split = split_linked(links, given, unusable, settings, config.seed, reference_advice(links, names))
    split.describe()

    trained = targets[split.train]
    require(np.ptp(trained) > 0, f"The target is {trained[0]:g} in every training row, so there is nothing to learn.")
    white = np.iinfo(store.dtype).max
    mean, std = mean_and_std(lambda place: store.pixels[place] / white, np.unique(pairs[split.train]))
    spec = Spec(
        name=config.model.name,
        height=store.size[0],
        width=store.size[1],
        features=config.model.width,
        reach=config.model.reach,
        pixel_mean=mean,
        pixel_std=max(std, 1e-6),
        target=layout.describe_target(),
        target_mean=float(trained.mean()),
        target_std=root_mean_square(trained - trained.mean()),
        symmetries=list(dict.fromkeys(listed_names(settings.symmetries))),
        columns=layout.images if layout.has_header else [],
        bits=settings.bits,
        peaks=peak_range(store.peaks),
    )
    symmetries = listing(spec.symmetries) or "none declared, so no image is flipped or swapped"
    config.resolve(len(split.train))
    config.keep_small_images_in_fp32(*store.size)
    say(f"Training targets run from {trained.min():.6g} to {trained.max():.6g}. Symmetries: {symmetries}.")
    if settings.shift:
        say(f"Training moves both images alike, by up to data.shift={settings.shift}. Use 0 if position is the target.")
    content = fingerprint((side.name, path) for side, path in sides.items()) + store.fingerprint
    return Data(store, pairs, names, targets, split, spec, Sources(sides, sizes, data), content)


def decode(
    lists: list[PairList], size: tuple[int, int], bits: int | None
) -> tuple[ImageStore, np.ndarray, dict[Path, int]]:
    """The images, each row's two places among them, and each path's place. A bad image is blamed on its rows."""
    located = [{name: each.locate(name) for name in set(each.names.flat)} for each in lists]
    paths = sorted({path for found in located for path in found.values()}, key=natural_order)
    store, places = store_images(paths, size, bits), {path: place for place, path in enumerate(paths)}
    pairs = []
    for each, found in zip(lists, located, strict=True):
        pairs.append(np.array([places[found[name]] for name in each.names.flat]).reshape(-1, 2))
        # A row that could not be read has no paths, and one that is left out for lack of a target needs none.
        wanted = each.names.any(axis=1).astype(bool) & np.isin(np.arange(len(each.lines)), list(each.errors))
        wanted |= ~np.isnan(each.targets)
        for row, which in np.argwhere(np.isin(pairs[-1], list(store.errors)) & wanted[:, None]).tolist():
            each.blame(row, each.names[row, which], store.errors[pairs[-1][row, which]])
    return store, np.vstack(pairs), places


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """frame9 comes before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", str(path)))], path


def link(store: ImageStore, pairs: np.ndarray, groups: np.ndarray, references: list[int]) -> Links:
    """An image is known by its pixels, so a copy under another name is the same image."""
    _, first, same = np.unique(store.keys, return_index=True, return_inverse=True)
    identity = np.where(np.isin(same, same[references]), NO_LINK, first[same])
    numbers: dict[str, int] = {}
    number_of = {
        name: numbers.setdefault(label_key(name), len(numbers))
        if name and not NEVER_A_NAME.fullmatch(name)
        else NO_LINK
        for name in dict.fromkeys(groups)
    }
    return Links(identity[pairs], np.array([number_of[name] for name in groups]))


def reference_advice(links: Links, names: np.ndarray) -> str:
    counts = np.bincount(links.images[links.images != NO_LINK], minlength=1)
    if counts.max() <= max(len(names) / 2, 2):
        return ""
    name = names[links.images == counts.argmax()][0]
    return f" Most pairs use {name}. If it is a fixed reference, allow it on every side with data.reference."

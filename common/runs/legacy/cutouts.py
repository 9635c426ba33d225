"""Earlier runs on astronomical cutouts."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...data.array.stacks import STACK_EXTENSIONS, Stack
from ...data.files import extension, fingerprint
from ...data.listing import Listing, TableLayout
from ...data.rows import Rows


def is_its(saved: dict[str, Any]) -> bool:
    return "channels" in saved and "rotate" in saved.get("reading", {})


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`columns` was data.image. With no targets, they are found by their setting or their name, as they were then."""
    image = saved.get("columns")
    return saved | {"columns": asdict(TableLayout(inputs=[image], targets=[])) if image else None}


def fingerprints(rows: Rows) -> Iterator[str]:
    """A hash of the cutouts' files, followed by one of the tables, if there were any."""
    examples = rows.examples
    if not examples.listings[0].has_columns:
        files = zip(examples.given, examples.names, examples.items(), strict=True)
        yield fingerprint((f"{subset}/{name}", path) for subset, name, (path,) in files)
        return
    cutouts = []
    tables = []
    for index, ((subset, source), each) in enumerate(zip(examples.sets.items(), examples.listings, strict=True)):
        cutouts += [(f"{index}/{name}", path) for name, path in _named_files(source, each)]
        tables.append((subset.name, each.table.path))
    yield fingerprint(cutouts) + fingerprint(tables)


def _named_files(source: Path, listing: Listing) -> list[tuple[str, Path]]:
    if extension(source) in STACK_EXTENSIONS:
        return [(Stack(source, trained=listing.table.names[-1]).name, source)]
    paths = [path for (path,) in listing.items()]
    return [(f"{len(paths)}/{row}/{path.name}", path) for row, path in enumerate(paths) if path.is_file()]

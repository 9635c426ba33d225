"""Earlier runs whose input was a row of a table."""

from collections.abc import Iterator
from typing import Any

from ...data.files import fingerprint
from ...data.rows import Rows


def is_its(saved: dict[str, Any]) -> bool:
    return {"layout", "numbers", "categories"} <= saved.keys()


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no logs, products or weights, and did not record the features' order. In both, NA was a value."""
    saved = dict(saved)
    layout = saved.pop("layout")
    before_position = "column " if layout["headerless"] else ""
    return (
        {"products": [], "log_target": False, "weight_column": None, "target": layout["target"]}
        | saved
        | {
            "numbers": [{"log": False} | number for number in saved["numbers"]],
            "categories": [{"literal": True} | category for category in saved["categories"]],
            "columns": {
                "inputs": [name.removeprefix(before_position) for name in layout.get("features", [])],
                "targets": [layout["target"].removeprefix(before_position)],
                "has_header": not layout["headerless"],
                "width": len(layout["headerless"]),
                "separator": layout["separator"],
                "decimal": layout["decimal"],
            },
        }
    )


def fingerprints(rows: Rows) -> Iterator[str]:
    yield fingerprint((subset.name, path) for subset, path in rows.examples.sets.items())

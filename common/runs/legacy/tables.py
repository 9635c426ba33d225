"""Earlier runs whose input was a row of a table."""

from collections.abc import Iterator
from typing import Any

from ...data.files import fingerprint
from ...data.rows import Rows


def is_its(saved: dict[str, Any]) -> bool:
    return {"layout", "numbers", "categories"} <= saved.keys()


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no logs, products or weights, and did not record the features' order. In both, NA was a value.

    A model of format 1 also fills with medians and has no prediction intervals. Several features must go by name.
    """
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


def take_marks_literally(saved: dict[str, Any], config: Any) -> None:
    """Set data.literal for a resumed run, since the weights that it has so far took NA for a value."""
    if is_its(saved):
        config.data.literal = ",".join(category["name"] for category in saved["categories"]) or None


def fingerprints(rows: Rows) -> Iterator[str]:
    yield fingerprint((subset.name, path) for subset, path in rows.examples.sets.items())

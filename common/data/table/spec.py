"""The base of a spec whose input is a row of a table."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...console import counted, listing, say, warn
from ..examples import Examples
from ..rows import Rows
from ..spec import Preprocessing, Spec, TrainingSet
from .encoding import MISSING_LEVEL, Category, FeatureRows, Number
from .features import Features
from .roles import Roles, feature_pairs
from .store import TableStore, feature_rows, store_features

FAR_OUT = 5  # in half-widths of the training range, from its centre


@dataclass(kw_only=True)
class TableSpec(Spec):
    """Knows the features. A subclass writes `encode`, which takes a FeatureRows for each row, and fills any gaps."""

    numbers: list[Number]
    categories: list[Category]
    missing: str | None  # data.missing
    weight_column: str | None

    @classmethod
    def fit_features(cls, data: TrainingSet, **fields: Any) -> Self:
        """A spec that has learnt each feature from the training rows. `fields` are those of the subclass."""
        roles = data.rows.store.roles
        settings = data.config.data
        train = data.rows.inputs[data.split.train]
        spec = cls(
            numbers=[
                Number.fit(name, values, log=name in roles.logged)
                for name, values in zip(roles.numeric, train.numbers.T, strict=True)
            ],
            categories=[
                Category.fit(name, cells, exact=settings.exact_categories, literal=name in roles.literal)
                for name, cells in zip(roles.categorical, train.words.T, strict=True)
            ],
            missing=settings.missing,
            weight_column=roles.weights,
            **fields,
        )
        spec.report_doubts(train, "the training rows")
        spec.report_doubts(data.rows.inputs[data.split.test], "the test rows")
        return spec

    @staticmethod
    def named_pairs(rows: Rows, pairs: str | None, setting: str) -> list[list[str]]:
        """The different pairs of features that a setting lists, as in `area:age,area:town`."""
        return feature_pairs(rows.examples.listings[0].table, rows.store.roles, pairs, setting)

    @property
    def feature_names(self) -> list[str]:
        return [each.name for each in self.numbers] + [each.name for each in self.categories]

    def codes(self, rows: FeatureRows) -> np.ndarray:
        """(rows, categories): each cell's place among its category's levels, or -1 if training never saw it."""
        codes = [category.codes(cells) for category, cells in zip(self.categories, rows.words.T, strict=True)]
        return np.array(codes, int).reshape(len(codes), len(rows)).T

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> Features:
        if not trained:
            return Features()
        roles = Roles(
            numeric=[each.name for each in trained.numbers],
            categorical=[each.name for each in trained.categories],
            logged=[each.name for each in trained.numbers if each.log],
            literal=[each.name for each in trained.categories if each.literal],
        )
        return Features(roles=roles, missing=trained.missing, is_trained=True)

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> TableStore:
        store = store_features(examples, config.data)
        if trained:
            trained.report_doubts(store.inputs[np.delete(np.arange(len(examples)), list(examples.errors))])
        return store

    def stream(self, examples: Examples, config: Any) -> Iterator[FeatureRows | None]:
        """A row with no feature at all is left blank, unless training had a level for each of its empty cells."""
        assert isinstance(examples.kind, Features)
        rows, _ = feature_rows(examples, examples.kind)
        is_blank = np.zeros(len(rows), bool)
        if self.numbers or any(MISSING_LEVEL not in category.levels for category in self.categories):
            is_blank = np.asarray(rows.missing_cells().all(axis=1))
        is_blank[list(examples.stop_or_skip())] = True
        self.report_doubts(rows[~is_blank])
        return (None if is_blank[row] else rows[row] for row in range(len(rows)))

    def report_doubts(self, rows: FeatureRows, which: str = "these rows") -> None:
        """Say where these rows go beyond what training saw."""
        missing = []
        far = []
        for number, values in zip(self.numbers, rows.numbers.T, strict=True):
            if count := np.isnan(values).sum():
                missing.append(f"{number.name} ({count:,})")
            if count := (np.abs(number.x(values) - number.centre) > FAR_OUT * number.scale).sum():
                far.append(f"{number.name} ({count:,})")
        if missing:
            say(f"Missing values in {which} are filled in: {listing(missing, 30)}.")
        if far:
            warn(f"Values in {which} lie far outside the training range, so check their units: {listing(far, 30)}.")
        for category, cells in zip(self.categories, rows.words.T, strict=True):
            if len(unseen := cells[category.codes(cells) < 0]):
                warn(
                    f"{counted(len(unseen), 'value')} of {category.name} in {which} never occurred in training "
                    f"({listing(map(repr, dict.fromkeys(unseen)), 5)}). Each counts as the average category."
                )

    def example(self, rows: Rows, chosen: np.ndarray, folder: Path, is_sample: bool) -> Path:
        """A sample's table is small enough to keep whole."""
        table = super().example(rows, chosen, folder, is_sample)
        return Path(shutil.copyfile(table, folder / "examples.csv")) if is_sample else table

    def identity(self, value: FeatureRows) -> bytes:
        return value.numbers.tobytes() + "\0".join(value.words).encode(errors="replace")

    def probe(self) -> dict[str, list[list[Any]]]:
        """Generated rows across each feature's range, and a last one of missing numbers and unseen categories."""
        rng = np.random.default_rng(0)
        numbers = [[each.value_at(rng.uniform(-1, 1)) for each in self.numbers] for _ in range(4)]
        if self.numbers:
            numbers[-1][0] = None  # to be filled from the rest of its row
        words = [[c.levels[rng.integers(len(c.levels))].swapcase() for c in self.categories] for _ in range(4)]
        return {
            "numbers": [*numbers, [None] * len(self.numbers)],
            "words": [*words, ["\u2603"] * len(self.categories)],
        }

    def probe_inputs(self, probe: dict[str, list[list[Any]]]) -> list[FeatureRows]:
        rows = zip(probe["numbers"], probe["words"], strict=True)
        return [FeatureRows(np.array(numbers, float), np.array(words, object), np.ones(())) for numbers, words in rows]

    def raw_probe(self, folder: Path) -> list[dict[str, Any]]:
        probe = self.probe()
        rows = zip(probe["numbers"], probe["words"], strict=True)
        return [dict(zip(self.feature_names, numbers + words, strict=True)) for numbers, words in rows]

    def preprocessing(self) -> Preprocessing:
        """For a graph that takes each row's numbers as they are, and then its `codes`."""
        values = {
            "columns": self.feature_names,
            "logged": [each.name for each in self.numbers if each.log],
            "levels": {each.name: each.levels for each in self.categories},
            "exact": [each.name for each in self.categories if each.exact],
            "literal": [each.name for each in self.categories if each.literal],
            "missing": self.missing,
        }
        return Preprocessing("rows", values)

"""The model for ONNX: the table's own numbers in, predictions out. It is design.py's `terms` again, in torch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from trainbook.common.runs.export import Export
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe
from trainbook.common.training.checkpoint import Weights

from .config import Config
from .design import MISSING_LEVEL, Design
from .filling import expected_values
from .recipe import PROBE_TOLERANCE, Model, probe_rows

doubles = partial(torch.tensor, dtype=torch.float64)  # the exporter would round a plain Python number to float32


class Equation(nn.Module):
    def __init__(self, design: Design, weights: Weights) -> None:
        super().__init__()
        self.count, self.degree = len(design.numbers), design.degree
        self.weight, self.bias = doubles(weights["weight"][0]), doubles(weights["bias"])
        described = [(n.median, n.centre, n.scale, *n.first_term(design.intercept)) for n in design.numbers]
        self.median, self.centre, self.scale, self.offset, self.divisor = map(doubles, np.reshape(described, (-1, 5)).T)
        # For each category: the terms of an unseen level, and the code for which each term is 1.
        self.shares = [doubles(each.shares[each.has_reference :]) for each in design.categories]
        self.codes = [doubles(range(each.has_reference, len(each.levels))) for each in design.categories]
        self.sizes = [len(each.levels) for each in design.categories]
        self.filler = [doubles(array) for array in design.filler.arrays().values()] if design.filler else []
        self.steps = design.filler.steps() if design.filler else 0

    def forward(self, rows: Tensor) -> Tensor:  # (batch, numbers + categories)
        parts = [self.powers(rows[:, : self.count])] if self.count else []
        for place, (shares, codes, size) in enumerate(
            zip(self.shares, self.codes, self.sizes, strict=True), self.count
        ):
            code = rows[:, place : place + 1]
            one_hot = torch.where(code == -1, shares, (code == codes).double())
            parts.append(torch.where((code >= -1) & (code < size) & (code == code.floor()), one_hot, torch.nan))
        terms = torch.cat(parts, 1)
        return ((self.filled(terms) if self.filler else terms) * self.weight).sum(1) + self.bias

    def powers(self, x: Tensor) -> Tensor:
        if not self.filler:
            x = torch.where(x.isnan(), self.median, x)
        powers = [(x - self.offset) / self.divisor]
        while len(powers) < self.degree:
            powers.append(powers[-1] * ((x - self.centre) / self.scale))
        return torch.stack(powers, 2).flatten(1)

    def filled(self, terms: Tensor) -> Tensor:
        (mean, scale, precision), count = self.filler, self.count * self.degree
        holes, scaled = terms[:, :count].isnan(), (terms - mean) / scale
        expected = expected_values(torch.where(scaled.isnan(), 0, scaled), holes.double(), precision, self.steps)
        numbers = torch.where(holes, expected * scale[:count] + mean[:count], terms[:, :count])
        return torch.cat([numbers, terms[:, count:]], 1)


def export(saved: RunFolder, config: Config) -> Export:
    weights = saved.weights()
    design = Design.from_saved(saved.read("model.json"), weights)
    model, probe = Model(design, weights, config), probe_rows(design)
    replay_probe(saved, model.answer, PROBE_TOLERANCE)
    words = np.array(probe["words"], object).T
    codes = [category.codes(cells) for category, cells in zip(design.categories, words, strict=True)]
    example = np.column_stack([np.array(probe["numbers"], float), *codes])
    steps = [
        "Give the `columns` in order. A number is in the table's own units, with no scaling and no powers.",
        "A missing number is NaN. So is any value that `missing` names.",
        f"A column in `levels` is its value's place in that list, from 0. An empty cell is the level {MISSING_LEVEL}.",
        "A value that is not in the list is -1, and any other code gives NaN.",
        "Letter case does not count, unless the column is in `exact`.",
        "The output is the predicted `target`, in its own units.",
    ]
    values = {
        "columns": [each.name for each in design.numbers] + [each.name for each in design.categories],
        "levels": {each.name: each.levels for each in design.categories},
        "exact": [each.name for each in design.categories if each.exact],
        "missing": design.missing,
        "target": design.layout.target,
    }
    return Export(Equation(design, weights), "rows", "prediction", example, model.answer(probe)[:-1], steps, values)

"""The model for ONNX: the table's own numbers in, predictions out. It is design.py's `terms` again, in torch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from common.backends.onnx_support import Export
from common.run.checkpoint import Arrays
from common.run.folder import RunFolder
from common.run.probe import replay_probe

from .config import Config
from .design import MISSING_LEVEL, Design
from .recipe import PROBE_TOLERANCE, Model, probe_rows

doubles = partial(torch.tensor, dtype=torch.float64)  # the exporter would round a plain Python number to float32


class Equation(nn.Module):
    def __init__(self, design: Design, weights: Arrays) -> None:
        super().__init__()
        self.count, weight = len(design.numbers), weights["weight"][0]
        self.bias = doubles(weights["bias"])
        described = [(n.median, n.centre, n.scale, *n.first_term(design.intercept)) for n in design.numbers]
        self.median, self.centre, self.scale, self.offset, self.divisor = map(doubles, np.reshape(described, (-1, 5)).T)
        start = self.count * design.degree
        self.by_power = [doubles(weight[power : start : design.degree]) for power in range(design.degree)]
        # For each category: what an unseen level adds to the prediction, and then what each level adds.
        self.effects = []
        for category in design.categories:
            end = start + len(category.levels) - category.has_reference
            effect = np.append([0.0] * category.has_reference, weight[start:end])
            self.effects.append(doubles(np.append(effect @ category.shares, effect)))
            start = end

    def forward(self, rows: Tensor) -> Tensor:  # (batch, numbers + categories)
        parts = []
        for place, effect in enumerate(self.effects, self.count):
            code = rows[:, place : place + 1] + 1
            is_level = (code >= 0) & (code < len(effect))  # an index of -2 would wrap round
            parts.append(torch.where(is_level, effect[torch.where(is_level, code, 0).long()], torch.nan))
        if self.count:
            x = rows[:, : self.count]
            x = torch.where(x.isnan(), self.median, x)
            term = (x - self.offset) / self.divisor
            for weight in self.by_power:
                parts.append(term * weight)
                term = term * ((x - self.centre) / self.scale)
        return torch.cat(parts, 1).sum(1) + self.bias


def export(saved: RunFolder, config: Config) -> Export:
    design, weights = Design.from_json(saved.read("model.json")), saved.weights()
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

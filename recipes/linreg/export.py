"""The model for ONNX: the table's own numbers in, predictions out. It is design.py's `terms` again, in torch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from trainbook.common.data.table.encoding import FeatureRows

from .design import LARGEST_LOG, Design
from .filling import expected_values

doubles = partial(torch.tensor, dtype=torch.float64)  # the exporter would round a plain Python number to float32


class Equation(nn.Module):
    def __init__(self, network: nn.Module, design: Design) -> None:
        super().__init__()
        self.network = network
        self.design = design
        self.count = len(design.numbers)
        self.median = doubles([number.median for number in design.numbers])
        self.centre = doubles([number.centre for number in design.numbers])
        self.scale = doubles([number.scale for number in design.numbers])
        self.offset, self.divisor = map(doubles, np.reshape(design.first_terms(), (-1, 2)).T)
        # For each category: the terms of an unseen level, and the code for which each term is 1.
        self.shares = [doubles(each.shares[each.has_reference :]) for each in design.categories]
        self.codes = [doubles(range(each.has_reference, len(each.levels))) for each in design.categories]
        self.filler = [doubles(array) for array in design.filler.arrays().values()] if design.filler else []
        self.steps = design.filler.steps() if design.filler else 0
        self.logged = torch.tensor([number.log for number in design.numbers], dtype=torch.bool)
        self.has_logs = bool(self.logged.any())
        self.left, self.right = torch.tensor(design.factors.T)

    def forward(self, rows: Tensor) -> Tensor:  # (batch, numbers + categories)
        outputs = self.network(self.terms(rows))
        if self.has_logs:  # or the log of a negative number, which is NaN, would be filled in as a missing one
            has_no_log = (self.logged & (rows[:, : self.count] <= 0)).any(1, keepdim=True)
            outputs = torch.where(has_no_log, torch.nan, outputs)
        return outputs.clamp(-LARGEST_LOG, LARGEST_LOG).exp() if self.design.log_target else outputs

    def terms(self, rows: Tensor) -> Tensor:
        parts = [self.powers(rows[:, : self.count])] if self.count else []
        for place, category in enumerate(self.design.categories):
            code = rows[:, self.count + place, None]
            one_hot = torch.where(code == -1, self.shares[place], (code == self.codes[place]).double())
            is_code = (code >= -1) & (code < len(category.levels)) & (code == code.floor())
            parts.append(torch.where(is_code, one_hot, torch.nan))
        main = self.filled(torch.cat(parts, 1)) if self.filler else torch.cat(parts, 1)
        return torch.cat([main, main[:, self.left] * main[:, self.right]], 1) if len(self.left) else main

    def powers(self, x: Tensor) -> Tensor:
        if self.has_logs:
            x = torch.where(self.logged, x.log(), x)
        if not self.filler:
            x = torch.where(x.isnan(), self.median, x)
        powers = [(x - self.offset) / self.divisor]
        while len(powers) < self.design.degree:
            powers.append(powers[-1] * ((x - self.centre) / self.scale))
        return torch.stack(powers, 2).flatten(1)

    def filled(self, terms: Tensor) -> Tensor:
        mean, scale, precision = self.filler
        count = self.design.power_count
        holes = terms[:, :count].isnan()
        scaled = (terms - mean) / scale
        expected = expected_values(torch.where(scaled.isnan(), 0, scaled), holes.double(), precision, self.steps)
        numbers = torch.where(holes, expected * scale[:count] + mean[:count], terms[:, :count])
        return torch.cat([numbers, terms[:, count:]], 1)


def for_onnx(network: nn.Module, design: Design, inputs: list[FeatureRows]) -> tuple[nn.Module, np.ndarray]:
    """The module to export, and its input for these rows: their numbers, and then each category's code."""
    rows = FeatureRows.stack(inputs)
    return Equation(network, design), np.column_stack([rows.numbers, design.codes(rows)])

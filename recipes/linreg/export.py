"""The model for ONNX: the table's own numbers in, predictions out. It is design.py's `terms` again, in torch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from .design import LARGEST_LOG, Design, Features
from .filling import expected_values

doubles = partial(torch.tensor, dtype=torch.float64)  # the exporter would round a plain Python number to float32


class Equation(nn.Module):
    def __init__(self, network: nn.Module, design: Design) -> None:
        super().__init__()
        self.network, self.count, self.degree = network, len(design.numbers), design.degree
        described = [(n.median, n.centre, n.scale, *n.first_term(design.intercept)) for n in design.numbers]
        self.median, self.centre, self.scale, self.offset, self.divisor = map(doubles, np.reshape(described, (-1, 5)).T)
        # For each category: the terms of an unseen level, and the code for which each term is 1.
        self.shares = [doubles(each.shares[each.has_reference :]) for each in design.categories]
        self.codes = [doubles(range(each.has_reference, len(each.levels))) for each in design.categories]
        self.sizes = [len(each.levels) for each in design.categories]
        self.filler = [doubles(array) for array in design.filler.arrays().values()] if design.filler else []
        self.steps = design.filler.steps() if design.filler else 0
        self.logged = torch.tensor([number.log for number in design.numbers], dtype=torch.bool)
        self.has_logs, self.log_target = bool(self.logged.any()), design.log_target
        self.left, self.right = torch.tensor(design.factors.T)

    def forward(self, rows: Tensor) -> Tensor:  # (batch, numbers + categories)
        outputs = self.network(self.terms(rows))
        if self.has_logs:  # or the log of a negative number, which is NaN, would be filled in as a missing one
            has_no_log = (self.logged & (rows[:, : self.count] <= 0)).any(1, keepdim=True)
            outputs = torch.where(has_no_log, torch.nan, outputs)
        return outputs.clamp(-LARGEST_LOG, LARGEST_LOG).exp() if self.log_target else outputs

    def terms(self, rows: Tensor) -> Tensor:
        parts = [self.powers(rows[:, : self.count])] if self.count else []
        for place, (shares, codes, size) in enumerate(
            zip(self.shares, self.codes, self.sizes, strict=True), self.count
        ):
            code = rows[:, place : place + 1]
            one_hot = torch.where(code == -1, shares, (code == codes).double())
            parts.append(torch.where((code >= -1) & (code < size) & (code == code.floor()), one_hot, torch.nan))
        main = self.filled(torch.cat(parts, 1)) if self.filler else torch.cat(parts, 1)
        return torch.cat([main, main[:, self.left] * main[:, self.right]], 1) if len(self.left) else main

    def powers(self, x: Tensor) -> Tensor:
        if self.has_logs:
            x = torch.where(self.logged, x.log(), x)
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


def for_onnx(network: nn.Module, design: Design, inputs: list[Features]) -> tuple[nn.Module, np.ndarray]:
    """The module to export, and its input for these rows: their numbers, and then each category's code."""
    rows = Features.stack(inputs)
    codes = [category.codes(cells) for category, cells in zip(design.categories, rows.words.T, strict=True)]
    return Equation(network, design), np.column_stack([rows.numbers, *codes])

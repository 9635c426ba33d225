"""The model for ONNX: the table's own numbers in, predictions out."""

import numpy as np
import torch
from torch import Tensor, nn

from trainbook.common.data.table.encoding import FeatureRows

from .design import Design


class Equation(nn.Module):
    def __init__(self, network: nn.Module, design: Design) -> None:
        super().__init__()
        self.network = network
        self.design = design
        self.logged = torch.tensor([each.log for each in design.numbers] + [False] * len(design.categories))
        self.levels = torch.tensor([len(each.levels) for each in design.categories], dtype=torch.float64)

    def forward(self, rows: Tensor) -> Tensor:  # (batch, numbers + categories)
        """A row that `predict` would refuse, for a wrong code or a number without a logarithm, gives NaN."""
        is_wrong = (self.logged & (rows <= 0)).any(1, keepdim=True)
        if self.design.categories:
            codes = rows[:, len(self.design.numbers) :]
            is_wrong |= ~((codes >= -1) & (codes < self.levels) & (codes == codes.floor())).all(1, keepdim=True)
        outputs = self.network(self.design.terms_of(rows, torch))
        return torch.where(is_wrong, torch.nan, self.design.decode(outputs, torch))


def for_onnx(network: nn.Module, design: Design, inputs: list[FeatureRows]) -> tuple[nn.Module, np.ndarray]:
    """The module to export, and its input for these rows."""
    return Equation(network, design), design.values(FeatureRows.stack(inputs))

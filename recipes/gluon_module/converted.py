"""A finished run's network in PyTorch, to predict and to export where MXNet is absent or cannot drive the GPU."""

from pathlib import Path

from torch import Tensor, nn, tensor

from trainbook.common.convert.module import load_module
from trainbook.common.tasks import Classification


class Converted(nn.Module):
    """From the two files that `save` in model_mxnet.py wrote."""

    def __init__(self, folder: Path, task: Classification) -> None:
        super().__init__()
        self.saved = load_module(folder / "model-symbol.json", folder / "model-0000.params")
        self.temperature = task.temperature
        self.offsets = nn.Buffer(tensor(task.logit_offsets).float(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.saved(images) * self.temperature - self.offsets  # the saved symbol has both, and so has the task

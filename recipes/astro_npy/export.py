"""The network for ONNX: stretched cutouts in, probabilities out, with the average over turns and mirror images."""

from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from trainbook.common.backends import torch_support as support
from trainbook.common.runs.export import Export
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe
from trainbook.common.tasks.scores import probabilities

from .config import Config
from .cutouts import SOFTENING
from .recipe import Model, probe_cutouts
from .spec import Spec
from .train_torch import build


class Averaged(nn.Module):
    def __init__(self, net: nn.Module, spec: Spec) -> None:
        super().__init__()
        self.net = net
        # Where each view takes each of its pixels from.
        places = np.arange(spec.reading.height * spec.reading.width).reshape(spec.reading.height, -1)
        self.views = torch.tensor(np.array(spec.reading.views(places)))
        self.offsets = torch.tensor(spec.logit_offsets())

    def forward(self, cutouts: Tensor) -> Tensor:
        views = cutouts.flatten(2)[:, :, self.views].transpose(1, 2)  # (batch, views, bands, height, width)
        logits = self.net(views.flatten(0, 1)).unflatten(0, (-1, len(self.views))).mean(1)
        return (logits + self.offsets).softmax(1)


def export(saved: RunFolder, config: Config) -> Export:
    spec, weights = Spec.from_json(saved.read("model.json")), saved.weights()
    model = Model(spec, weights, config)
    replay_probe(saved, model.answer)
    net = build(spec, "cpu")
    support.set_weights(net, weights)
    steps = [
        "The recipe's cutouts.py needs only NumPy. Its prepare(read_cutout(path, `hdu`, `layout`), "
        "(`height`, `width`), `resample`, `noise`) does the next four steps.",
        "From each band, subtract the median of its measured pixels. Set NaN, infinite and fill pixels to 0.",
        "If `noise` is null, it is the mean over the bands of 1.4826 times the median size of their nonzero pixels.",
        "Pad with zeros or crop, about the centre, to `height` and `width`; or resize, if `resample`.",
        f"Divide by {SOFTENING} times the noise. Multiply each pixel by asinh(b) / b, where b is its root mean square "
        "over the bands.",
        "Round to float16, as training did, and give that as float32.",
        "The output has a probability for each of `classes`, in order. The graph averages over turns if `rotate` and "
        "over mirror images if `flip`, and allows for how common each class was in training.",
        "Unless `pixel_scales` is null, it is the range of arcseconds per pixel that the network was trained on.",
    ]
    example = model.tiled(probe_cutouts())
    values = asdict(spec.reading) | {"classes": spec.classes, "pixel_scales": spec.pixel_scales}
    expected = probabilities(model.forward(example))
    return Export(Averaged(net, spec), "cutouts", "probabilities", example, expected, steps, values)

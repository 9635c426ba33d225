"""The network for ONNX: pixels from 0 to 1 in, the target in its own units out, averaged over the symmetries."""

import numpy as np
import torch
from torch import Tensor, nn

from trainbook.common.backends import torch_support as support
from trainbook.common.data.image.images import probe_images, through_files
from trainbook.common.runs.export import Export
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe

from .augment import views
from .config import Config
from .recipe import Model
from .spec import Spec
from .train_torch import build


class InUnits(nn.Module):
    def __init__(self, net: nn.Module, spec: Spec) -> None:
        super().__init__()
        self.net, self.spec = net, spec
        # As tensors, since the exporter would round a plain Python number to float32.
        self.mean, self.std = (
            torch.tensor([each], dtype=torch.float64) for each in (spec.target_mean, spec.target_std)
        )
        # Where each view takes each of its channels and pixels from.
        places = np.arange(6 * spec.height * spec.width).reshape(6, spec.height, spec.width)
        pixels = spec.height * spec.width
        self.views = [
            (torch.tensor(view[:, 0, 0] // pixels), torch.tensor(view[0] % pixels))
            for view in views(places, spec.symmetries)
        ]

    def forward(self, pairs: Tensor) -> Tensor:
        x = ((pairs - self.spec.pixel_mean) / self.spec.pixel_std).flatten(2)
        outputs = self.net(torch.cat([x[:, channels][:, :, pixels] for channels, pixels in self.views]))
        return outputs.view(len(self.views), -1).mean(0).double() * self.std + self.mean


def export(saved: RunFolder, config: Config) -> Export:
    spec, weights = Spec(**saved.read("model.json")), saved.weights()
    model = Model(spec, weights, config)
    replay_probe(saved, model.answer)
    net = build(spec, "cpu")
    support.set_weights(net, weights)
    images = through_files(probe_images(), spec.height, spec.width)
    example = (np.array([image.pixels for image in images], np.float32) / 255).reshape(-1, 6, spec.height, spec.width)
    steps = [
        "Read each image as RGB, upright by its EXIF orientation, with anything transparent over mid-grey.",
        "Resize it to `height` and `width` with OpenCV's INTER_AREA, in its own integer type.",
        f"Divide by 255, or by {2 ** (spec.bits or 16) - 1:,} for a 16-bit file.",
        "Stack the first image's red, green and blue, and then the second's. `columns` names the two, if training did.",
        "The output is the predicted `target`, in its own units. The `symmetries` are averaged inside.",
    ]
    values = {name: getattr(spec, name) for name in ("height", "width", "columns", "target", "symmetries")}
    return Export(InUnits(net, spec), "pairs", "prediction", example, model.predict(images), steps, values)

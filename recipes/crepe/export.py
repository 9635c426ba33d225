"""The network for ONNX: codes in, probabilities out."""

from torch import Tensor, nn

from common.backends import torch_support as support
from common.backends.onnx_support import Export
from common.run.folder import RunFolder
from common.run.metrics import probabilities
from common.run.probe import replay_probe

from .alphabet import FIRST_CHARACTER, PADDING, UNKNOWN, pad
from .config import Config, Network
from .recipe import Model, probe_records
from .spec import Spec
from .train_torch import Compact, Paper


class PlainCompact(Compact):
    """The same function as an ordinary convolution. ONNX would do the look-ups in a slow loop."""

    def best_match(self, codes: Tensor, vectors: Tensor) -> Tensor:
        return self.conv(vectors[codes].transpose(1, 2)).amax(2)


def export(saved: RunFolder, config: Config) -> Export:
    spec, weights = Spec.from_json(saved.read("model.json")), saved.weights()
    model, records = Model(spec, weights, config), probe_records(spec)
    replay_probe(saved, model.logits)
    net = Paper(spec) if spec.name == Network.paper else PlainCompact(spec)
    support.set_weights(net, weights)
    steps = [
        "In each of a text's `columns`, turn runs of white space into one space, and trim the ends.",
        "Join those that are not empty with ' | '.",
        "If `lowercase`, make it lower case. Compose accents (Unicode NFC). Keep the first `length` code points.",
        "If `reverse`, reverse those.",
        "Replace each by its number in `codes`, or by `unknown`. Fill the end of the row with `padding`.",
        "The output has a probability for each of `classes`, in order.",
    ]
    values = {name: getattr(spec, name) for name in ("lowercase", "length", "reverse", "classes")}
    values |= {"columns": spec.columns and spec.columns.text, "padding": PADDING, "unknown": UNKNOWN}
    values["codes"] = {character: code for code, character in enumerate(spec.characters, FIRST_CHARACTER)}
    example = pad([model.encode(parts) for parts in records], spec.length)  # the last text fills its row
    expected = probabilities(model.logits(records))
    return Export(nn.Sequential(net, nn.Softmax(1)), "codes", "probabilities", example, expected, steps, values)

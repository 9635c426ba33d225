"""What an MXNet loop calls. `prepare` sees to the device, and `epochs` resumes."""

from collections.abc import Iterator

from . import mxnet_backend
from .mxnet_backend import gluon, nd
from .mxnet_state import GluonState
from .run import Epoch, Run


class MxnetRun(Run):
    seed = staticmethod(mxnet_backend.seed)
    infer = staticmethod(mxnet_backend.infer)

    def class_weights(self) -> nd.NDArray:
        return nd.array(self.weights_of_classes(), mxnet_backend.context(self.config.device))

    def prepare(self, loader: gluon.data.DataLoader) -> "PreparedLoader":
        """The loader to train with. The network is already on the device."""
        return PreparedLoader(loader, self)

    def epochs(self, net: gluon.Block, trainer: gluon.Trainer) -> Iterator[Epoch]:
        """The epochs still to do. On resuming, it first restores these two from the checkpoint."""
        return self.remaining_epochs(GluonState(net, trainer))


class PreparedLoader:
    """A loader whose batches arrive as NDArrays on the device."""

    def __init__(self, loader: gluon.data.DataLoader, run: MxnetRun) -> None:
        self.loader, self.run = loader, run

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[list[nd.NDArray]]:
        ctx = mxnet_backend.context(self.run.config.device)
        for batch in self.run.track(self.loader, len(self)):
            yield [mxnet_backend.to_device(array, ctx) for array in batch]

"""What an MXNet loop calls. `prepare` sees to the device, and `epochs` resumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import mxnet_backend
from .inference import Predictor
from .mxnet_backend import Network, gluon, mx, nd
from .mxnet_state import MxnetState
from .run import Epoch, Run


class MxnetRun(Run):
    seed = staticmethod(mxnet_backend.seed)

    def class_weights(self) -> nd.NDArray:
        return nd.array(self.weights_of_classes(), mxnet_backend.context(self.config.device))

    def prepare(self, loader: gluon.data.DataLoader) -> "PreparedLoader":
        """The loader to train with. The network is already on the device."""
        return PreparedLoader(loader, self)

    def prepare_iterator(self, iterator: mx.io.DataIter, batches: int | None = None) -> "PreparedIter":
        """The iterator to give to Module.fit. The number of `batches` in an epoch is for showing progress."""
        return PreparedIter(iterator, batches, self)

    def epochs(self, net: Network, trainer: gluon.Trainer | None = None) -> Iterator[Epoch]:
        """The epochs still to do. On resuming, it first restores a block and its trainer, or a Module."""
        return self.remaining_epochs(MxnetState(net, trainer))

    def best_validation_outputs(self, net: Network) -> np.ndarray:
        if isinstance(net, gluon.Block):
            # Inference has put the weights in oneDNN's own layout, which cannot be written to. This copies them out.
            for parameter in net.collect_params().values():
                parameter.reset_ctx(parameter.list_ctx())
        mxnet_backend.set_weights(net, self.best_weights)  # a Module that predicts is not the one that trained
        return self.validation_outputs(net)

    def validation_outputs(self, net: Network) -> np.ndarray:
        data = self.data
        forward = partial(mxnet_backend.infer, net)
        predictor = Predictor(forward, data.spec, data.task.outputs, self.config.train.batch_size)
        return predictor.outputs(data.rows.inputs[row] for row in data.split.validation)


@dataclass
class PreparedLoader:
    """A loader whose batches arrive as NDArrays on the device."""

    loader: gluon.data.DataLoader
    run: MxnetRun

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[list[nd.NDArray]]:
        ctx = mxnet_backend.context(self.run.config.device)
        for batch in self.run.track(self.loader, len(self), may_stop=True):
            yield [mxnet_backend.to_device(array, ctx) for array in batch]


@dataclass
class PreparedIter:
    """An iterator that shows progress, and lets each step finish before it reads the next batch.

    Backward updates BatchNorm's statistics without telling the engine, so the copy that Module.fit takes at the end of
    an epoch could overtake it, and two equal runs would differ.
    """

    iterator: mx.io.DataIter
    batches: int | None
    run: MxnetRun

    def __getattr__(self, name: str) -> Any:
        """Such as `provide_data` and `reset`."""
        return getattr(self.iterator, name)

    def __iter__(self) -> Iterator[mx.io.DataBatch]:
        for batch in self.run.track(self.iterator, self.batches, may_stop=True):
            yield batch
            nd.waitall()

"""An MXNet network and optimiser as a checkpoint holds them: in arrays. MXNet's own `save_states` would pickle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .checkpoint import Checkpoint, Weights
from .mxnet_backend import Network, get_weights, gluon, mx, named_parameters, nd, set_weights


@dataclass
class MxnetState:
    net: Network
    trainer: gluon.Trainer | None  # None for a Module, which holds its own optimiser

    def weights(self) -> Weights:
        return get_weights(self.net)

    def set_weights(self, weights: Weights) -> None:
        set_weights(self.net, weights)

    def checkpoint(self) -> Checkpoint:
        arrays = {name: array.asnumpy() for name, array in self._optimizer_arrays()}
        return Checkpoint(self.weights(), arrays | {"steps": np.array([self._updater().optimizer.num_update])})

    def restore(self, checkpoint: Checkpoint) -> None:
        self.set_weights(checkpoint.weights)
        optimizer = self._updater().optimizer
        optimizer.begin_num_update = optimizer.num_update = int(checkpoint.optimizer["steps"][0])
        for name, array in self._optimizer_arrays():
            array[:] = checkpoint.optimizer.get(name, array)  # a weight that was never updated may have saved none

    def _updater(self) -> mx.optimizer.Updater:
        return self.trainer._updaters[0] if self.trainer else self.net._updater

    def _optimizer_arrays(self) -> Iterator[tuple[str, nd.NDArray]]:
        """What the optimiser keeps for each weight, which is nothing, one array or a tuple. It is made if need be."""
        updater = self._updater()
        for name, index, weight in self._trained():
            if index not in updater.states:
                updater.states[index] = updater.optimizer.create_state(index, weight)
                updater.states_synced[index] = True
            state = updater.states[index]
            for slot, array in enumerate(state if isinstance(state, tuple) else [state]):
                if array is not None:
                    yield f"{name}.{slot}", array

    def _trained(self) -> list[tuple[str, int, nd.NDArray]]:
        """Each weight's name, the optimiser's number for it, and its array. A trainer's numbers may vary by process."""
        if not self.trainer:
            group = self.net._exec_group
            return [(name, index, group.param_arrays[index][0]) for index, name in enumerate(group.param_names)]
        trained = ((name, each) for name, each in named_parameters(self.net).items() if each.grad_req != "null")
        return [(name, self.trainer._param2idx[parameter.name], parameter.data()) for name, parameter in trained]

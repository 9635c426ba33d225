"""An MXNet network and optimiser as a checkpoint holds them: in arrays. MXNet's own `save_states` would pickle."""

from dataclasses import dataclass

import numpy as np

from .checkpoint import Checkpoint, Weights
from .mxnet_backend import get_weights, gluon, mx, named_parameters, nd, set_weights

Trained = dict[str, tuple[int, nd.NDArray]]  # each trained array by name, with the optimiser's number for it


@dataclass
class GluonState:
    net: gluon.Block
    trainer: gluon.Trainer

    def weights(self) -> Weights:
        return get_weights(self.net)

    def set_weights(self, weights: Weights) -> None:
        set_weights(self.net, weights)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.weights(), _optimizer_arrays(self.trainer._updaters[0], self._trained()))

    def restore(self, checkpoint: Checkpoint) -> None:
        set_weights(self.net, checkpoint.weights)
        _restore_optimizer(self.trainer._updaters[0], self._trained(), checkpoint.optimizer)

    def _trained(self) -> Trained:
        """By name, since the trainer sorts conv10 before conv9, and so its numbers may vary by process."""
        trained = ((name, each) for name, each in named_parameters(self.net).items() if each.grad_req != "null")
        return {name: (self.trainer._param2idx[parameter.name], parameter.data()) for name, parameter in trained}


@dataclass
class ModuleState:
    module: mx.mod.Module  # on one device, with its optimiser made

    def weights(self) -> Weights:
        return get_weights(self.module)

    def set_weights(self, weights: Weights) -> None:
        set_weights(self.module, weights)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.weights(), _optimizer_arrays(self.module._updater, self._trained()))

    def restore(self, checkpoint: Checkpoint) -> None:
        set_weights(self.module, checkpoint.weights)
        _restore_optimizer(self.module._updater, self._trained(), checkpoint.optimizer)

    def _trained(self) -> Trained:
        group = self.module._exec_group
        return {name: (index, group.param_arrays[index][0]) for index, name in enumerate(group.param_names)}


def _optimizer_arrays(updater: mx.optimizer.Updater, trained: Trained) -> Weights:
    arrays = {"steps": np.array([updater.optimizer.num_update])}
    for name, (index, _) in trained.items():
        arrays |= {f"{name}.{slot}": array.asnumpy() for slot, array in _slots(updater.states.get(index))}
    return arrays


def _restore_optimizer(updater: mx.optimizer.Updater, trained: Trained, arrays: Weights) -> None:
    updater.optimizer.begin_num_update = updater.optimizer.num_update = int(arrays["steps"][0])
    for name, (index, weight) in trained.items():
        updater.states[index] = updater.optimizer.create_state(index, weight)
        updater.states_synced[index] = True
        for slot, array in _slots(updater.states[index]):
            array[:] = arrays.get(f"{name}.{slot}", array)  # a weight that was never updated has no state yet


def _slots(state: object) -> list[tuple[int, nd.NDArray]]:
    """An optimiser keeps nothing, one array or a tuple for each parameter."""
    arrays = state if isinstance(state, tuple) else (state,)
    return [(slot, array) for slot, array in enumerate(arrays) if array is not None]

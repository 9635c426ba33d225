"""MXNet's devices and seeds, its state as plain arrays, and the repairs that it needs. Import MXNet from here."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..run.checkpoint import Arrays, check_fit
from ..run.training import Batch, Run

os.environ.setdefault("MXNET_SUBGRAPH_VERBOSE", "0")
os.environ.setdefault("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")  # scores are true fp32
vars(np).setdefault("bool", bool)  # MXNet reads this alias, which NumPy 1.24 removed
with warnings.catch_warnings(action="ignore"):
    import mxnet as mx
    from mxnet import autograd, gluon, nd  # noqa: F401 (for the recipes)
    from mxnet.gluon import nn  # noqa: F401

# Saved weights have torch's names, whichever backend wrote them.
TORCH_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_var": "running_var"}
Trained = dict[str, tuple[int, nd.NDArray]]  # each trained array by name, with the optimiser's number for it

# For a Module. It installs a root log handler, and complains of being set up before `fit` and of rescale_grad=1.
SILENT = logging.Logger("silent", logging.CRITICAL)
warnings.filterwarnings("ignore", "Parameters already initialized|Optimizer created manually")


def why_no_gpu() -> str:
    if not mx.runtime.Features().is_enabled("CUDA"):
        return "this MXNet is built without CUDA"
    try:
        (nd.ones(1, ctx=mx.gpu()) + 1).wait_to_read()
    except mx.MXNetError as error:
        return f"MXNet cannot drive a GPU ({str(error).strip().splitlines()[-1]})"
    return ""


def context(device: str) -> mx.Context:
    return mx.gpu() if device == "cuda" else mx.cpu()


def seed(value: int) -> None:
    nd.waitall()
    mx.random.seed(value)


def module_batches(run: Run, batches: Iterable[Batch]) -> Iterator[Batch]:
    """`run.steps` for Module.fit, with each step finished before the next batch is read.

    Backward updates BatchNorm's statistics without telling the engine, so the copy that `fit` takes at the end of an
    epoch could overtake it, and two equal runs would differ.
    """
    for _, batch in run.steps(batches):
        yield batch
        nd.waitall()


def last_argmax(array: nd.NDArray) -> nd.NDArray:
    """Along the last axis, as int32. On a CPU, MXNet's own takes several times as long as NumPy's."""
    if array.context.device_type == "cpu":
        return nd.array(array.asnumpy().argmax(-1), dtype="int32")
    return array.argmax(axis=array.ndim - 1).astype("int32")


def to_device(array: np.ndarray, ctx: mx.Context) -> nd.NDArray:
    return nd.array(array, ctx, array.dtype)  # without the dtype, it would silently be float32


def named_parameters(net: gluon.Block) -> dict[str, gluon.Parameter]:
    """By attribute path, as in torch, and not by Gluon's prefixes, which count the blocks made so far."""
    paths = ((name.rpartition("."), parameter) for name, parameter in net._collect_params_with_prefix().items())
    return {block + dot + TORCH_NAMES.get(name, name): parameter for (block, dot, name), parameter in paths}


def get_weights(net: gluon.Block) -> Arrays:
    return {name: parameter.data().asnumpy() for name, parameter in named_parameters(net).items()}


def set_weights(net: gluon.Block, weights: Arrays) -> None:
    parameters = named_parameters(net)
    check_fit(weights, {name: parameter.shape for name, parameter in parameters.items()})
    for name, parameter in parameters.items():
        parameter.set_data(to_device(weights[name], mx.cpu()))


def decay_weights(net: gluon.Block, share: float) -> None:
    """Before an Adam step, this makes it AdamW, which MXNet lacks. MXNet's own `wd` is an L2 penalty instead."""
    for parameter in net.collect_params().values():
        if share and parameter.grad_req != "null":
            weight = parameter.data()
            weight *= 1 - share


def _module_arrays(module: mx.mod.Module) -> dict[str, str]:
    """torch's name for each of a Module's arrays. The auxiliary ones are BatchNorm's statistics."""
    names = [*module._param_names, *module._aux_names]
    ending = re.compile(r"_(weight|bias|gamma|beta|moving_mean|moving_var)$")
    return {name: ending.sub(lambda match: "." + TORCH_NAMES.get(match[1], match[1]), name) for name in names}


def set_module_weights(module: mx.mod.Module, weights: Arrays) -> None:
    names, executor = _module_arrays(module), module._exec_group.execs[0]
    check_fit(weights, {own: (executor.arg_dict | executor.aux_dict)[name].shape for name, own in names.items()})
    arrays = {name: to_device(weights[own], mx.cpu()) for name, own in names.items()}
    module.set_params(*({name: arrays[name] for name in group} for group in (module._param_names, module._aux_names)))


@dataclass
class GluonState:
    """All that a checkpoint must hold, for `Run.epochs`. Gluon's own `save_states` would pickle."""

    net: gluon.Block
    trainer: gluon.Trainer

    def seed(self, value: int) -> None:
        seed(value)

    def weights(self) -> Arrays:
        return get_weights(self.net)

    def optimizer_arrays(self) -> Arrays:
        return _optimizer_arrays(self.trainer._updaters[0], self._trained())

    def restore(self, weights: Arrays, optimizer_arrays: Arrays) -> None:
        set_weights(self.net, weights)
        _restore_optimizer(self.trainer._updaters[0], self._trained(), optimizer_arrays)

    def _trained(self) -> Trained:
        """The trainer sorts conv10 before conv9, so its numbers may vary by process."""
        trained = ((name, each) for name, each in named_parameters(self.net).items() if each.grad_req != "null")
        return {name: (self.trainer._param2idx[parameter.name], parameter.data()) for name, parameter in trained}


@dataclass
class ModuleState:
    """The same for a Module on one device, with its optimiser made."""

    module: mx.mod.Module

    def seed(self, value: int) -> None:
        seed(value)

    def weights(self) -> Arrays:
        trained, auxiliary = self.module.get_params()
        return {own: (trained | auxiliary)[name].asnumpy() for name, own in _module_arrays(self.module).items()}

    def optimizer_arrays(self) -> Arrays:
        return _optimizer_arrays(self.module._updater, self._trained())

    def restore(self, weights: Arrays, optimizer_arrays: Arrays) -> None:
        set_module_weights(self.module, weights)
        _restore_optimizer(self.module._updater, self._trained(), optimizer_arrays)

    def _trained(self) -> Trained:
        group = self.module._exec_group
        return {name: (index, group.param_arrays[index][0]) for index, name in enumerate(group.param_names)}


def _optimizer_arrays(updater: mx.optimizer.Updater, trained: Trained) -> Arrays:
    arrays = {"steps": np.array([updater.optimizer.num_update])}
    for name, (index, _) in trained.items():
        arrays |= {f"{name}.{slot}": array.asnumpy() for slot, array in _slots(updater.states.get(index))}
    return arrays


def _restore_optimizer(updater: mx.optimizer.Updater, trained: Trained, arrays: Arrays) -> None:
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

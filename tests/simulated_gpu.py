"""torch's `meta` device, made as strict as a GPU. It has no values, so whatever is read from it is made up."""

import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from trainbook.common.runs.model import build_network
from trainbook.common.training.processes import Processes
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import PreparedLoader, TorchRun

aten = torch.ops.aten
SHAPED_BY_VALUES = {aten.nonzero, aten.masked_select, aten._unique2, aten.bincount}


class DeviceMistake(AssertionError):
    pass


@dataclass
class Watch:
    in_a_step: bool = False
    waits: int = 0
    validation_waits: list = field(default_factory=list)  # from the last step to the end of each validation
    shapes: set = field(default_factory=set)  # of the network's inputs, with whether it was training

    def wait(self, cause):
        # Transformers asks whether a batch has any padding, in each forward pass, and has no option not to.
        is_in_transformers = any(frame.filename.endswith("masking_utils.py") for frame in traceback.extract_stack())
        if self.in_a_step and not is_in_transformers:
            raise DeviceMistake(f"A step waits for the device, in {cause}.")
        self.waits += not is_in_transformers


class StrictOperations(TorchDispatchMode):
    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if name is aten._to_copy:
            source, to_meta = args[0], torch.device(kwargs.get("device") or args[0].device).type == "meta"
            if source.is_meta and not to_meta:
                self.watch.wait(".cpu()")
                return torch.zeros(source.shape, dtype=kwargs.get("dtype", source.dtype))
            if to_meta and not source.is_meta and not kwargs.get("non_blocking"):
                self.watch.wait("a blocking copy")
        elif any(each.is_meta for each in tensors):
            is_masked = name is aten.index and any(each.dtype == torch.bool for each in tensors[1:])
            if name in (aten._local_scalar_dense, aten.equal, aten.is_nonzero):
                self.watch.wait(function)
                return 1 if name is aten._local_scalar_dense else True
            if name in SHAPED_BY_VALUES or is_masked:
                self.watch.wait(function)
            if any(each.is_cpu and each.ndim for each in tensors):
                if name not in (aten.copy_, aten.index):
                    raise DeviceMistake(f"{function} mixes tensors of the CPU and of the device.")
                self.watch.wait(f"{function}, with a tensor of the CPU")
        return function(*args, **kwargs)


class StrictFunctions(TorchFunctionMode):
    """A tensor that is made on `meta` from Python's values is no copy, so the dispatcher does not see it."""

    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        is_from_values = function in (torch.tensor, torch.Tensor.new_tensor)
        is_from_values |= function is torch.as_tensor and not torch.is_tensor(args[0])
        if function is torch.Tensor.__getitem__:
            is_from_values = any(type(part) is list for part in (args[1] if type(args[1]) is tuple else [args[1]]))
        if is_from_values and result.is_meta:
            self.watch.wait(f"{function.__name__}, which copies Python's values")
        return result


@contextmanager
def simulated_gpu():
    watch, batches, validate = Watch(), PreparedLoader.__iter__, TorchRun.validate

    def steps(loader):
        if isinstance(loader.loader, BatchLoader):
            _ = loader.loader.inputs  # the rows are put on the device once, before the first step
        watch.in_a_step = True
        yield from batches(loader)
        watch.in_a_step, watch.waits = False, 0

    def counting_waits(run, model):
        validation = validate(run, model)
        watch.validation_waits.append(watch.waits)
        return validation

    with (
        patch.object(PreparedLoader, "__iter__", steps),
        patch.object(TorchRun, "validate", counting_waits),
        patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["meta"]),
        patch("torch.autocast", lambda _device, *_, autocast=torch.autocast, **__: autocast("cpu", enabled=False)),
        StrictFunctions(watch),
        StrictOperations(watch),
    ):
        yield watch


def train_on_simulated_gpu(recipe, data):
    """Runs the recipe's own loop, and returns what was seen."""
    network = build_network(recipe, data.spec, data.task, data.config)
    vars(data.config)["device"] = "meta"
    network.to("meta")
    with simulated_gpu() as watch:

        def note_shape(module, inputs):
            if not run.checkpoint.history[data.config.train.epochs - 1 :]:  # what follows the loop is scoring
                watch.shapes.add((module.training, inputs[0].shape))

        run = TorchRun(data, None, Processes())
        network.register_forward_pre_hook(note_shape)
        recipe.backends["torch"]().fit(network, data, run)
    return watch

"""Gluon's datasets and blocks, for the Module API. This file needs only MXNet and NumPy, so you can copy it out.

data, label = dataset_to_arrays(dataset)
batches = DatasetIter(dataset, batch_size=64, shuffle=True)     # or a DataLoader, or (data, label)
module = block_to_module(block, batches.provide_data, batches.provide_label)
module.fit(batches, num_epoch=5, optimizer_params={"learning_rate": 0.1})
module_to_block(module, block)
"""

import logging
import math
import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 reads this alias, which NumPy 1.24 removed
import mxnet as mx  # noqa: E402
from mxnet import gluon, nd  # noqa: E402
from mxnet.gluon.data import dataloader  # noqa: E402
from mxnet.gluon.data.vision.transforms import ToTensor  # noqa: E402

MAX_ELEMENTS = 2**31 - 1  # in one NDArray
ITEMS_AT_ONCE = 1024
SLICEABLE = (gluon.data.dataset._DownloadedDataset.__getitem__, gluon.data.ArrayDataset.__getitem__)


def dataset_to_arrays(dataset: Any) -> tuple[nd.NDArray, ...]:
    """One NDArray for each field of the items, usually (data, label), in the items' own types and layout."""
    if not len(dataset):
        raise ValueError("The dataset is empty.")
    first = [_numbers(field) for field in _fields(dataset[0])]
    if len(dataset) * max(field.size for field in first) > MAX_ELEMENTS:
        raise ValueError(
            f"An NDArray holds at most {MAX_ELEMENTS:,} values, and this dataset has more. Stream it with DatasetIter."
        )
    if read := _array_reader(dataset):
        return tuple(read(range(len(dataset))))
    if is_random(dataset):
        raise ValueError(
            "This dataset has random transforms, and arrays would freeze one draw of them. Stream it with DatasetIter."
        )
    arrays = tuple(nd.empty((len(dataset), *field.shape), dtype=field.dtype) for field in first)
    for start in range(0, len(dataset), ITEMS_AT_ONCE):
        end = min(start + ITEMS_AT_ONCE, len(dataset))
        items = [dataset[index] for index in range(start, end)]
        is_flat = isinstance(items[0], tuple) and not any(isinstance(field, tuple | list) for field in items[0])
        columns = zip(*(items if is_flat else map(_fields, items)), strict=True)
        try:
            for array, column in zip(arrays, columns, strict=True):
                if isinstance(column[0], nd.NDArray):
                    if {field.shape for field in column} != {array.shape[1:]}:  # nd.stack would fail later, elsewhere
                        raise ValueError("The shapes differ.")
                    nd.stack(*column, out=array[start:end])
                else:  # without these checks, NumPy would broadcast a smaller item and truncate 1.5 to 1
                    images = map(np.asarray, column if array.ndim > 2 else [])
                    if any((image.dtype == np.uint8) != (array.dtype == np.uint8) for image in images):
                        raise ValueError("Images of bytes and of floats have different scales.")
                    values = np.array(column).reshape(end - start, *array.shape[1:])
                    array[start:end] = values.astype(array.dtype, casting="same_kind", copy=False)
        except (mx.MXNetError, ValueError, TypeError) as error:
            raise ValueError(f"An item from {start} to {end - 1} has another shape or type than the first.") from error
    return arrays


def _array_reader(dataset: Any) -> Callable[[Sequence[int]], list[nd.NDArray]] | None:
    """A function that reads many items in one step, if they are rows of arrays, as in MNIST, CIFAR and ArrayDataset.

    Gluon's ToTensor also takes a whole batch. Any other transform, or a subclass, must see one item at a time.
    """
    first_transform: Any = getattr(getattr(dataset, "_fn", None), "_fn", None)
    if type(dataset) is gluon.data.dataset._LazyTransformDataset and type(first_transform) is ToTensor:
        read = _array_reader(dataset._data)
        if not read or read([0])[0].ndim != 4:
            return None
        return lambda rows: [field if place else first_transform(field) for place, field in enumerate(read(rows))]
    if type(dataset).__getitem__ not in SLICEABLE or getattr(dataset, "_transform", None) is not None:
        return None
    arrays = dataset._data if isinstance(dataset, gluon.data.ArrayDataset) else [dataset._data, dataset._label]
    if not all(isinstance(array, nd.NDArray | np.ndarray) and np.dtype(array.dtype).kind in "uif" for array in arrays):
        return None

    def take(array: Any, rows: Sequence[int]) -> nd.NDArray:
        if isinstance(array, np.ndarray):
            return nd.array(array[np.asarray(rows)], dtype=array.dtype)
        return array.take(nd.array(np.asarray(rows), array.context, "int32"))

    return lambda rows: [take(array, rows) for array in arrays]


def is_random(dataset: Any) -> bool:
    """Whether an item changes from one reading to the next. One random flip escapes this once in 65,000 times."""
    for index in np.linspace(0, len(dataset) - 1, 16).astype(int).tolist():
        once, again = ([_numbers(field).tobytes() for field in _fields(dataset[index])] for _ in range(2))
        if once != again:
            return True
    return False


class DatasetIter(mx.io.DataIter):
    """Each item exactly once an epoch, in float32. The last batch is short, since Module takes padding for data.

    source:        a map-style Dataset; a tuple of arrays; or a DataLoader, which brings its own batch size, order and
                   workers. An item's fields are the inputs and then the labels.
    batch_sampler: lists of rows, instead of `shuffle`. It is read again each epoch.
    channels_last: True turns height x width x channels images into channels first; False leaves them. By default such
                   images are an error, since a convolution would silently take their rows for channels.
    """

    def __init__(
        self,
        source: Any,
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        num_workers: int = 0,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        channels_last: bool | None = None,
    ) -> None:
        batchify = dataloader.default_mp_batchify_fn if num_workers else dataloader.default_batchify_fn
        if isinstance(source, gluon.data.DataLoader):
            batch_sampler = source._batch_sampler
            batchify = source._batchify_fn
            num_workers = source._num_workers
            if isinstance(batch_sampler, gluon.data.BatchSampler):  # "discard" and "rollover" would lose rows
                batch_sampler = gluon.data.BatchSampler(batch_sampler._sampler, batch_sampler._batch_size, "keep")
            source = source._dataset
            batch_size = len(next(iter(batch_sampler)))
        super().__init__(batch_size)
        self.reader = _BatchReader(source, batchify)
        self.batch_sampler = batch_sampler
        self.shuffle = shuffle
        self.rng = np.random.default_rng(seed)
        self.inputs = len(data_names)
        self.channels_last = channels_last

        fields = self._prepared(self.reader.read([0]))
        if len(fields) != len(data_names) + len(label_names):
            raise ValueError(f"An item has {len(fields)} fields. Name each in data_names or label_names.")
        shapes = [(batch_size, *field.shape[1:]) for field in fields]
        if channels_last is None and any(map(_looks_channels_last, shapes[: self.inputs])):
            raise ValueError(
                f"Batches of {shapes[: self.inputs]} look like height x width x channels, and convolutions take "
                "channels first. Add transform_first(ToTensor()) or channels_last=True. If they are right as they are, "
                "say channels_last=False."
            )
        described = [mx.io.DataDesc(*each) for each in zip((*data_names, *label_names), shapes, strict=True)]
        self.provide_data = described[: self.inputs]
        self.provide_label = described[self.inputs :]
        self.loader = None
        if num_workers and not self.reader.read_arrays:  # workers would only slow that down
            self.jobs: list[list[tuple[int, Sequence[int]]]] = []
            self.loader = gluon.data.DataLoader(
                self.reader, batch_sampler=self.jobs, batchify_fn=itemgetter(0), num_workers=num_workers
            )
        self.reset()

    def reset(self) -> None:
        self.batches = self._epoch()

    def next(self) -> mx.io.DataBatch:
        fields = self._prepared(next(self.batches))
        return mx.io.DataBatch(fields[: self.inputs], fields[self.inputs :], pad=0)

    def _epoch(self) -> Iterator[Any]:
        batches = self.batch_sampler
        if batches is None:
            rows = (self.rng.permutation if self.shuffle else np.arange)(len(self.reader)).tolist()
            batches = [rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size)]
        if self.loader is None:
            yield from map(self.reader.read, batches)
        else:  # forked workers all start from one random state, so each batch brings its own seed
            self.jobs[:] = [[(int(self.rng.integers(2**31)), rows)] for rows in batches]
            yield from self.loader

    def _prepared(self, batch: Any) -> list[nd.NDArray]:
        fields = [field if isinstance(field, nd.NDArray) else nd.array(field) for field in _fields(batch)]
        fields = [field.astype("float32", copy=False) for field in fields]
        turn = self.inputs if self.channels_last else 0
        return [x.transpose((0, 3, 1, 2)) if place < turn and x.ndim == 4 else x for place, x in enumerate(fields)]


class _BatchReader:
    def __init__(self, source: Any, batchify: Callable[[list[Any]], Any]) -> None:
        if isinstance(source, tuple) and any(isinstance(each, np.ndarray | nd.NDArray) for each in source):
            if len({len(array) for array in source}) != 1:
                raise ValueError("The arrays differ in length.")
            source = gluon.data.ArrayDataset(*source)
        self.source = source
        self.batchify = batchify
        # Gluon would reshape another item to fit, which scrambles it. A batchify of the caller's may pad instead.
        stacks = batchify in (dataloader.default_batchify_fn, dataloader.default_mp_batchify_fn)
        self.read_arrays = _array_reader(source) if stacks else None
        self.form = _form(source[0]) if stacks and not self.read_arrays else None

    def __len__(self) -> int:
        return len(self.source)

    def read(self, rows: Sequence[int]) -> Any:
        if self.read_arrays:
            return self.read_arrays(rows)
        items = [self.source[row] for row in rows]
        if self.form is not None:
            for row, item in zip(rows, items, strict=True):
                if _form(item) != self.form:
                    raise ValueError(
                        f"Item {row} is {_described(_form(item))}, and item 0 is {_described(self.form)}. "
                        "Give all items one shape and one scale, as Resize and ToTensor do."
                    )
        return self.batchify(items)

    def __getitem__(self, job: tuple[int, Sequence[int]]) -> Any:
        """In a worker."""
        seed_everything(job[0])
        return self.read(job[1])


def _form(item: Any) -> list[tuple[tuple[int, ...], bool]]:
    """Each field's shape, and whether it is an image of bytes, which runs to 255 where floats usually run to 1."""
    fields = [field if isinstance(field, nd.NDArray) else np.asarray(field) for field in _fields(item)]
    return [(shape := field.shape, len(shape) > 1 and field.dtype == np.uint8) for field in fields]


def _described(form: list[tuple[tuple[int, ...], bool]]) -> str:
    return " with ".join(f"{shape} of uint8" if is_bytes else str(shape) for shape, is_bytes in form)


def seed_everything(seed: int) -> None:
    """Gluon's transforms draw from all three. With equal seeds, NumPy and MXNet would give the same numbers."""
    random.seed(seed)
    np.random.seed([seed, 1])
    mx.random.seed(seed)


def block_to_module(
    block: gluon.HybridBlock,
    data_shapes: Sequence[Any],
    label_shapes: Sequence[Any],
    loss: Callable[..., Any] | None = None,
    context: mx.Context | None = None,
) -> mx.mod.Module:
    """A bound Module with a copy of the initialised block's weights. It trains as a Gluon loop would, on one device.

    The shapes are an iterator's `provide_data` and `provide_label`. `loss` takes the outputs and then the labels, and
    gives a loss for each row, as Gluon's losses do; the Module then predicts the block's outputs. Without it, the loss
    is cross-entropy, and the Module predicts probabilities. By default it is on the block's device.
    """
    parameters = block.collect_params()
    home = next(iter(parameters.values())).list_ctx()[0]
    example = block(*(nd.zeros((1, *shape[1:]), home) for _, shape in data_shapes))  # settles any deferred shapes
    data_names, label_names = ([name for name, _ in shapes] for shapes in (data_shapes, label_shapes))
    outputs = _fields(block(*map(mx.sym.var, data_names)))
    labels = [*map(mx.sym.var, label_names)]
    has_one_label = [math.prod(shape[1:]) for _, shape in label_shapes] == [1]
    if loss:
        losses = loss(*outputs, *labels).flatten()  # to (batch, 1): MakeLoss takes a vector for a batch of one
        symbol = mx.sym.Group([*map(mx.sym.BlockGrad, outputs), mx.sym.MakeLoss(losses, normalization="batch")])
    elif has_one_label and len(outputs) == 1 and example.ndim == 2 and example.shape[1] > 1:
        symbol = mx.sym.SoftmaxOutput(outputs[0], labels[0].reshape(-1), normalization="batch", name="softmax")
    else:
        raise ValueError("The default loss needs one class number a row, and a logit for each class. Give a `loss`.")
    frozen = [name for name in symbol.list_arguments() if name in parameters and parameters[name].grad_req == "null"]
    logger = logging.getLogger(__name__)
    module = _BlockModule(symbol, data_names, label_names, logger, context or home, fixed_param_names=frozen)
    module.parameters = parameters
    module.classes = 0 if loss else example.shape[1]
    module.bind(data_shapes, label_shapes)
    # These include the auxiliary states, BatchNorm's statistics. Without them it predicts wrongly, and raises nothing.
    arrays = {name: parameters[name].data(home) for name in symbol.list_inputs() if name in parameters}
    module.set_params(arrays, arrays)
    return module


def module_to_block(module: mx.mod.Module, block: gluon.HybridBlock) -> None:
    """Copy the weights and auxiliary states back. Names must match: use the same block, or one with the same prefix."""
    trained, auxiliary = module.get_params()
    parameters = block.collect_params()
    if unknown := [name for name in trained | auxiliary if name not in parameters]:
        raise ValueError(f"The block has no parameter {unknown[0]}. Build it with the prefix of the Module's block.")
    for name, array in (trained | auxiliary).items():
        parameters[name].set_data(array.copy())  # a deferred parameter would keep the array itself


class _BlockModule(mx.mod.Module):
    parameters: gluon.ParameterDict
    classes: int  # 0 with a loss of the caller's, which is then the symbol's last output
    settings: Any = None  # the optimiser that `fit` was last asked for

    def fit(self, *arguments: Any, **options: Any) -> None:
        """Other settings than last time make a new optimiser. A plain Module would keep its first."""
        settings = options.get("optimizer"), dict(options.get("optimizer_params", ()))
        if any(settings) and settings != self.settings:
            self.settings = settings
            self.optimizer_initialized = False
        options.setdefault("force_init", bool(options.get("arg_params")))  # or it would ignore them
        super().fit(*arguments, **options)

    def forward(self, data_batch: mx.io.DataBatch, is_train: bool | None = None) -> None:
        if not data_batch.label and is_train is False:  # the loss is part of the symbol, so it needs some label
            labels = [nd.zeros((len(data_batch.data[0]), *each.shape[1:])) for each in self.label_shapes]
            data_batch = mx.io.DataBatch(data_batch.data, labels)
        super().forward(data_batch, is_train)

    def bind(self, *arguments: Any, **options: Any) -> None:
        if not self.binded or options.get("force_rebind"):  # `fit` binds again, and would warn
            super().bind(*arguments, **options)

    def init_params(self, *arguments: Any, **options: Any) -> None:
        if not self.params_initialized or arguments or options.get("arg_params") or options.get("force_init"):
            super().init_params(*arguments, **options)

    def init_optimizer(
        self, kvstore: Any = None, optimizer: Any = "sgd", optimizer_params: Any = (), force_init: bool = False
    ) -> None:
        if self.optimizer_initialized and not force_init:
            return
        # The loss is already a mean over the batch's own rows. Module would divide by the full batch size as well.
        if isinstance(optimizer, str):
            optimizer = mx.optimizer.create(optimizer, **{"rescale_grad": 1} | dict(optimizer_params))
        # As a Trainer does. Module would not decay biases, and would ignore lr_mult set after the block was traced.
        optimizer.param_dict = {index: self.parameters[name] for index, name in enumerate(self._param_names)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about that rescale_grad
            super().init_optimizer(None, optimizer, force_init=force_init)

    def forward_backward(self, data_batch: mx.io.DataBatch) -> None:
        if self.classes and not np.isin(data_batch.label[0].asnumpy(), range(self.classes)).all():
            raise ValueError(f"A label is not a class number from 0 to {self.classes - 1}.")  # MXNet would train on
        super().forward_backward(data_batch)

    def get_params(self) -> tuple[dict[str, nd.NDArray], dict[str, nd.NDArray]]:
        nd.waitall()  # backward updates BatchNorm's statistics without telling the engine, so a copy could overtake it
        return super().get_params()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return super().get_outputs(merge_multi_context)[: None if self.classes else -1]

    def update_metric(self, eval_metric: mx.metric.EvalMetric, labels: list[Any], pre_sliced: bool = False) -> None:
        for metric in getattr(eval_metric, "metrics", [eval_metric]):
            if type(metric) in (mx.metric.MSE, mx.metric.RMSE, mx.metric.MAE):
                _update_by_rows(metric, labels, self.get_outputs())
            else:
                metric.update(labels, self.get_outputs())


def _update_by_rows(metric: mx.metric.EvalMetric, labels: list[nd.NDArray], outputs: list[nd.NDArray]) -> None:
    """These metrics take a mean over batches, in which a short batch counts too much. This takes it over rows."""
    power = 2 if isinstance(metric, mx.metric.RMSE) else 1
    state = vars(metric)
    for label, output in zip(labels, outputs, strict=True):
        batch = type(metric)()
        batch.update([label], [output])
        for total, count in (("sum_metric", "num_inst"), ("global_sum_metric", "global_num_inst")):
            means = [state[total] / max(state[count], 1), batch.sum_metric]
            mean = np.average(np.power(means, power), weights=[state[count], len(label)]) ** (1 / power)
            state[count] += len(label)
            state[total] = mean * state[count]


def _fields(item: Any) -> list[Any]:
    """A tuple's fields, with nested tuples flattened. A list of plain numbers is one field."""
    is_nested = isinstance(item, tuple) or (isinstance(item, list) and not np.isscalar(item[0]))
    return [field for part in item for field in _fields(part)] if is_nested else [item]


def as_numpy(field: Any) -> np.ndarray:
    return field.asnumpy() if isinstance(field, nd.NDArray) else np.asarray(field)


def _numbers(field: Any) -> np.ndarray:
    array = as_numpy(field)
    if array.dtype.kind not in "buif":
        raise ValueError(f"An item holds {field!r}, and an NDArray takes only numbers. Number the classes first.")
    return array


def _looks_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[3] in (1, 3, 4) and shape[1] > 4

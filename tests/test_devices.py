"""What would go wrong, or be slow, on a GPU, found without one."""

import numpy as np
import pytest
import torch

from trainbook.catalog import find_recipe, write_sample
from trainbook.common.config.compose import compose_settings
from trainbook.common.runs.model import build_network
from trainbook.common.runs.prepare import load_data
from trainbook.common.training import torch_batches
from trainbook.recipes.crepe import model_torch, train_torch

from .crepe.conftest import TINY_NGRAMS, labelled, load
from .helpers import require_extras, write_csv
from .simulated_gpu import DeviceMistake, train_on_simulated_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
MOST_SHAPES = 16  # in training, and as many in validation
SETTINGS = ["backend=torch", "device=cpu", "precision=fp32", "train.epochs=2"]
REPLAYED = [
    "crepe",
    "crepe model.name=paper",
    "image_pair data.symmetries=hflip,rot90,swap",
    "image_pair model.name=correlation model.reach=1",
    "astro_npy data.flip=true data.rotate=true",
    "astro_npy model.name=lenet",
]
OTHERS = ["linreg", "image_finetune data.flip=true", "text_finetune"]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    def read(command):
        name, *overrides = command.split()
        require_extras(name)
        recipe, folder = find_recipe(name), tmp_path_factory.mktemp(name)
        settings = ["preset=smoke", *SETTINGS, "train.batch_size=400", *overrides]
        return recipe, load_data(
            recipe, compose_settings(recipe, settings, is_sample=True), write_sample(recipe, folder)
        )

    return read


@pytest.mark.parametrize("command", REPLAYED + OTHERS)
def test_no_loop_mixes_devices_or_waits_in_a_step(sample, command):
    watch = train_on_simulated_gpu(*sample(command))
    assert any(is_training for is_training, _ in watch.shapes) or command.startswith("image_finetune")
    assert watch.validation_waits[1:] == ([] if command == "linreg" else [1])


@pytest.mark.parametrize("command", REPLAYED)
def test_each_replayed_network_compiles_as_one_graph(sample, command):
    recipe, data = sample(command)
    assert data.config.train.replay is not False
    assert_one_graph(build_network(recipe, data.spec, data.task, data.config), data)


def assert_one_graph(network, data):
    torch.compiler.reset()
    inputs, _ = data.collate([data.train[0], data.train[1]])
    compiled = torch.compile(network.to("meta"), backend="eager", dynamic=False, fullgraph=True)
    assert compiled(torch.as_tensor(inputs).to("meta")).shape == (2, data.task.outputs)


@pytest.fixture
def texts(tmp_path):
    return load(write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()]), *TINY_NGRAMS, *SETTINGS)


def test_streamed_rows_do_not_wait_either(texts, monkeypatch):
    monkeypatch.setattr(torch_batches, "room_for_rows", lambda _: 0)
    assert train_on_simulated_gpu(find_recipe("crepe"), texts).validation_waits == [1, 1]


@pytest.mark.parametrize("pads", [True, False])
def test_texts_of_many_lengths_meet_few_shapes(tmp_path, monkeypatch, pads):
    rng = np.random.default_rng(0)
    lengths = np.geomspace(10, 6000, 400).astype(int)
    rows = [("".join(rng.choice(list("abcdefg "), length)) + ".", f"c{length % 2}") for length in lengths]
    settings = [*TINY_NGRAMS, *SETTINGS, "model.ngrams=0", "train.batch_size=16"]
    data = load(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), *settings)
    if not pads:
        monkeypatch.setattr(type(data.spec), "padding", lambda _: None)
    shapes = train_on_simulated_gpu(find_recipe("crepe"), data).shapes
    most = max(sum(is_training == mode for is_training, _ in shapes) for mode in (True, False))
    assert (most <= MOST_SHAPES) == pads


def test_an_encoder_gets_texts_that_are_not_widened(sample):
    recipe, data = sample("text_finetune")
    longest = data.spec.encode(list(data.rows.inputs)).shape[-1]
    assert max(shape[-1] for _, shape in train_on_simulated_gpu(recipe, data).shapes) <= longest < 64


PLANTED = {
    "a tensor made on the CPU": (lambda x: x + torch.ones(x.shape[1]), "mixes"),
    "reading a value": (lambda x: x / x.max().item(), "waits"),
    "a branch on a value": (lambda x: x if x.isfinite().all() else -x, "waits"),
    "a copy to the CPU": (lambda x: x + len(x.detach().cpu()), "waits"),
    "a blocking copy to the device": (lambda x: x + torch.ones(x.shape[1]).to(x.device), "waits"),
    "a tensor from a list": (lambda x: x + x.new_tensor([1.0]), "waits"),
    "indexing by a list": (lambda x: x[:, [2, 1, 0]], "waits"),
    "indexing by a mask": (lambda x: x + x[x > 0].sum(), "waits"),
}


def plant(monkeypatch, change):
    forward = model_torch.CharCNN.forward
    monkeypatch.setattr(model_torch.CharCNN, "forward", lambda network, codes: change(forward(network, codes)))


@pytest.mark.parametrize("mistake", PLANTED)
def test_a_mistake_in_the_network_is_caught(texts, monkeypatch, mistake):
    change, message = PLANTED[mistake]
    plant(monkeypatch, change)
    with pytest.raises(DeviceMistake, match=message):
        train_on_simulated_gpu(find_recipe("crepe"), texts)


def test_class_weights_left_on_the_cpu_are_caught(texts, monkeypatch):
    monkeypatch.setattr(train_torch.TorchRun, "class_weights", lambda run: torch.tensor(run.weights_of_classes()))
    with pytest.raises(DeviceMistake, match="mixes"):
        train_on_simulated_gpu(find_recipe("crepe"), texts)


def test_a_network_that_breaks_the_graph_is_caught(texts, monkeypatch):
    plant(monkeypatch, PLANTED["a branch on a value"][0])
    with pytest.raises(torch._dynamo.exc.TorchDynamoException):
        assert_one_graph(model_torch.build(texts.spec, 3), texts)

"""Replayed networks. On a CPU, torch traces and checks them as on a GPU, and runs the trace without a CUDA graph."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from trainbook.common.config.settings import Device, TrainSettings
from trainbook.common.training import torch_replay
from trainbook.common.training.backends import can_replay
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_precision import MixedPrecision
from trainbook.common.training.torch_replay import Replayed, wants_replay


class Edited(nn.Linear):
    gain = 1

    def __init__(self, change=lambda x: x):
        super().__init__(3, 2)
        self.change = change

    def forward(self, x):
        return self.change(super().forward(x)) * self.gain


def test_a_change_in_python_is_followed_and_gradients_add_up(capsys):
    network = Edited()
    plain, replayed = deepcopy(network), Replayed(network)
    for gain, rows in ((1, 4), (1, 4), (5, 4), (5, 7)):
        network.gain = plain.gain = gain
        batch = torch.randn(rows, 3)
        for each in (replayed, plain):
            each(batch).square().sum().backward()
        torch.testing.assert_close(network.weight.grad, plain.weight.grad)
    assert replayed.is_replaying and not capsys.readouterr().out

    twin = deepcopy(replayed)
    twin.module.gain = 0
    assert not twin(batch).any() and replayed(batch).all()


def test_a_layer_that_is_unfrozen_and_a_hook_that_is_added_later_count():
    network, batch = nn.Sequential(Edited().requires_grad_(False), nn.Linear(2, 2)), torch.randn(4, 3)
    replayed = Replayed(network)
    replayed(batch).sum().backward()
    network.requires_grad_(True)
    replayed(batch).sum().backward()
    assert network[0].weight.grad.any()
    network[1].register_forward_hook(lambda _layer, _inputs, outputs: 0 * outputs)
    assert not replayed(batch).any() and replayed.is_replaying


def test_a_layer_that_turns_autocast_off_gets_its_gradients_in_fp32():
    class Exact(nn.Linear):
        def forward(self, x):
            with torch.autocast("cpu", enabled=False):
                return super().forward(x)

    network, batch = Exact(30, 20), torch.randn(40, 30)
    both = network, MixedPrecision(Replayed(network), "cpu")
    torch.testing.assert_close(*(torch.autograd.grad(each(batch).square().sum(), network.weight) for each in both))


def test_a_graph_that_torch_declines_to_record_gets_the_note(capsys):
    replayed = Replayed(Edited())
    replayed.weights = [SimpleNamespace(grad=None, is_cuda=True)]  # torch declines this one for its CPU tensors
    replayed(torch.randn(4, 3))
    assert not replayed.is_replaying and "uses the CPU" in capsys.readouterr().out


def test_a_network_that_is_no_single_graph_gets_one_note_and_trains(capsys):
    network = Edited(lambda x: x if x.sum() > 0 else -x)
    replayed, batch = Replayed(network), torch.randn(4, 3)
    assert all(torch.equal(replayed(each), network(each)) for each in (batch, -9 * batch))
    assert capsys.readouterr().out.count("cannot be replayed") == 1


def test_too_many_shapes_end_the_replay(monkeypatch, capsys):
    monkeypatch.setattr(torch_replay, "MOST_GRAPHS", 2)
    replayed = Replayed(Edited())
    assert [len(replayed(torch.randn(rows, 3))) for rows in (2, 3, 4, 5)] == [2, 3, 4, 5]
    assert capsys.readouterr().out.count("cannot be replayed") == 1


def test_a_mistake_in_the_network_raises_its_own_error():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        Replayed(Edited())(torch.randn(4, 5))


def test_only_one_process_on_an_nvidia_gpu_replays():
    assert [device for device in Device if can_replay(device)] == [Device.cuda] and not can_replay(Device.cuda, 2)


def test_by_default_a_run_replays_if_it_has_a_thousand_steps_for_each_shape():
    train = TrainSettings(epochs=10, batch_size=10)
    data = SimpleNamespace(split=SimpleNamespace(train=np.arange(1000)), config=SimpleNamespace(train=train))
    two_widths = BatchLoader(data, lengths=np.repeat([20, 60, 100, 120], 250))
    assert wants_replay(train, BatchLoader(data)) and not wants_replay(train, two_widths)
    assert wants_replay(train, range(200)) and not wants_replay(train, (batch for batch in range(200)))
    train.epochs = 20
    assert wants_replay(train, two_widths)
    assert wants_replay(TrainSettings(replay=True), []) and not wants_replay(TrainSettings(replay=False), range(9999))

"""Loops as people edit them: other loaders, optimisers, schedules and networks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from trainbook.common.training import torch_batches
from trainbook.common.training.torch_precision import MixedPrecision
from trainbook.recipes.crepe import model_torch, train_torch

from .crepe.conftest import TINY, labelled
from .helpers import column, read_csv, results, stop_after_first_epoch, write_csv

SCHEDULES = {
    "none": lambda optimizer, steps: None,
    "one cycle": lambda optimizer, steps: lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps),
    "milestones": lambda optimizer, steps: lr_scheduler.MultiStepLR(optimizer, [2, steps // 2]),
    "plateau": lambda optimizer, steps: lr_scheduler.ReduceLROnPlateau(optimizer, patience=1),
}


def plain_loop(make_schedule, losses):
    def fit(model, data, run):
        model, loader = run.prepare(model, DataLoader(data.train, 32, shuffle=True, collate_fn=data.collate))
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        schedule = make_schedule(optimizer, data.config.train.epochs * len(loader))
        for epoch in run.epochs(model, optimizer, schedule):
            for codes, labels in loader:
                each = F.cross_entropy(model(codes), labels, reduction="none")
                each.mean().backward()
                optimizer.step()
                optimizer.zero_grad()
                if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
                    schedule.step(each.mean().item())
                elif schedule:
                    schedule.step()
                epoch.log(each.mean(), len(labels))
                losses.extend(each.tolist())
            model.eval()  # as one's own validation does, and then forgets to undo
            list(run.prepare(model, DataLoader(data.train, 7, collate_fn=data.collate))[1])
            epoch.finish(run.validate(model))
        return run.best_weights

    return fit


@pytest.fixture
def command(tmp_path):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])
    return ["run", "crepe", "--data", table, *TINY, "backend=torch", "train.epochs=3"]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_plain_dataloader_logs_the_mean_over_rows_and_resumes_exactly(cli, command, tmp_path, monkeypatch, schedule):
    losses = []
    monkeypatch.setattr(train_torch, "fit", plain_loop(SCHEDULES[schedule], losses))
    cli(*command, "--out", "whole")
    logged = column(read_csv(tmp_path / "whole/history.csv"), "loss")
    np.testing.assert_allclose(logged, np.reshape(losses, (3, 105)).mean(axis=1), rtol=1e-5)

    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "--out", "stopped", status=130)
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")


@pytest.mark.parametrize("own_loader", [False, True])
def test_workers_change_nothing_and_resume_exactly(cli, command, tmp_path, monkeypatch, own_loader):
    def noisy_collate(examples):
        codes, labels = collate(examples)
        return torch.as_tensor(codes) * (torch.rand(codes.shape) < 0.9), labels

    def with_kept_workers(data, *_):
        nonlocal collate
        collate = data.collate
        return DataLoader(data.train, 32, True, num_workers=1, persistent_workers=True, collate_fn=noisy_collate)

    collate = None
    if own_loader:
        monkeypatch.setattr(train_torch, "BatchLoader", with_kept_workers)
    cli(*command, "--out", "whole")
    monkeypatch.setattr(torch_batches, "room_for_rows", lambda _: 0)
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "--out", "stopped", status=130)
    cli("resume", "stopped", "train.workers=1")
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")


def test_a_prepared_model_is_not_wrapped_again(cli, command, monkeypatch):
    def fit(model, data, run):
        prepared = run.prepare(model, [])[0]
        assert prepared is not model and run.prepare(prepared, [])[0] is prepared
        return plain_loop(SCHEDULES["none"], [])(prepared, data, run)

    monkeypatch.setattr(train_torch, "fit", fit)
    cli(*command, "precision=bf16")


def test_an_epoch_that_is_not_finished_is_an_error(cli, command, monkeypatch):
    def fit(model, data, run):
        for _ in run.epochs(model, torch.optim.SGD(model.parameters())):
            pass

    monkeypatch.setattr(train_torch, "fit", fit)
    assert "epoch.finish" in cli(*command, status=1).err


def test_a_network_of_the_wrong_width_leaves_no_folder(cli, command, tmp_path, monkeypatch):
    monkeypatch.setattr(model_torch, "build", lambda spec, outputs: model_torch.CharCNN(spec, 7))
    assert "gives (1, 7)" in cli(*command, status=2).err and not (tmp_path / "runs").exists()


def test_settings_cannot_change_in_a_loop(cli, command, monkeypatch):
    monkeypatch.setattr(train_torch, "fit", lambda model, data, run: setattr(data.config.train, "lr", 1.0))
    assert "lr cannot change" in cli(*command, status=1).err


@pytest.mark.parametrize(("height", "width"), [(1, 1), (40, 1), (8, 2), (9, 9)])
@pytest.mark.parametrize("stride", [2, 3])
def test_bf16_gives_the_gradients_of_fp32_on_narrow_maps(height, width, stride):
    torch.manual_seed(0)
    conv, images, gradients = nn.Conv2d(16, 32, 3, stride, 1), torch.randn(6, 16, height, width), []
    for network in (conv, MixedPrecision(conv, "cpu")):
        gradients += torch.autograd.grad(network(images).square().sum(), conv.weight)
    assert (gradients[0] - gradients[1]).abs().max() < 0.03 * gradients[0].abs().max()
    assert torch.equal(*gradients) == (width < 9)  # a wide map is still computed in bf16

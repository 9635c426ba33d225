"""A CNN on class folders of 2-D .npy cutouts: python minimal.py TRAIN TEST [EPOCHS], or main(...) in a notebook."""

import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import DatasetFolder
from torchvision.transforms import v2

SIZE = 64


def load(path: str) -> torch.Tensor:
    flux = np.load(path, allow_pickle=False).astype(np.float64)  # FITS leaves arrays big-endian, which torch refuses
    finite = np.isfinite(flux)
    flux = np.where(finite, flux - np.median(flux[finite]), 0)  # NaN takes the background
    if not flux.any():
        raise ValueError(f"{path} is blank")
    noise = 1.4826 * np.median(np.abs(flux[flux != 0]))  # so that any units will do
    return torch.from_numpy(np.arcsinh(flux / (3 * noise))).float()[None]  # with a channel axis


def main(train_root: str, test_root: str, epochs: int | str = 30) -> None:
    torch.manual_seed(0)
    centre = v2.CenterCrop(SIZE)  # it pads too. np.resize would repeat or lose the source
    # No flips, which erase handedness. Leave the rotation out too if your label is an orientation.
    augment = v2.Compose([centre, v2.RandomRotation(180, v2.InterpolationMode.BILINEAR)])
    train = DatasetFolder(train_root, load, (".npy",), augment)
    test = DatasetFolder(test_root, load, (".npy",), centre)
    # Each root numbers its own folders, so go by name.
    test.target_transform = [train.class_to_idx[name] for name in test.classes].__getitem__

    net = nn.Sequential()
    for before, after in ((1, 16), (16, 32), (32, 32), (32, 64)):
        net.extend([nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()])
    net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(train.classes))])  # fits any size
    loader = DataLoader(train, batch_size=32, shuffle=True)
    optimizer = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=int(epochs) * len(loader))
    for _ in range(int(epochs)):
        for cutouts, labels in loader:
            loss = nn.functional.cross_entropy(net(cutouts), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

    net.eval()
    with torch.no_grad():
        right = sum((net(cutouts).argmax(1) == labels).sum() for cutouts, labels in DataLoader(test, batch_size=32))
    print(f"test accuracy {right / len(test):.3f} on {len(test)} cutouts")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])

"""Fine-tune a timm model on class folders: python minimal.py TRAIN TEST [MODEL], or main(...) in a notebook."""

import copy
import sys

import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler, random_split
from torchvision.datasets import ImageFolder
from torchvision.transforms import Compose, Normalize, Resize, ToTensor


def load(path: str) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")  # phones store photographs on their side


@torch.no_grad()
def outputs(net: nn.Module, images: Dataset) -> tuple[torch.Tensor, torch.Tensor]:
    # clone: a ViT's output is a view that would keep all of its tokens in memory.
    found, labels = zip(*((net(batch).clone(), labels) for batch, labels in DataLoader(images, 32)), strict=True)
    return torch.cat(found), torch.cat(labels)


def main(train_root: str, test_root: str, name: str = "convnext_atto.d2_in1k", steps: int | str = 250) -> None:
    torch.manual_seed(0)
    backbone = timm.create_model(name, pretrained=True).eval()  # eval: BatchNorm keeps its statistics
    backbone.reset_classifier(0)  # type: ignore[operator]
    wanted = timm.data.resolve_model_data_config(backbone)  # each model has its own size, mean and deviation
    # No flips, which would make left and right one class.
    prepare = Compose([Resize(wanted["input_size"][1:]), ToTensor(), Normalize(wanted["mean"], wanted["std"])])
    labelled, test = (ImageFolder(root, prepare, loader=load) for root in (train_root, test_root))
    # Each root numbers its own folders, so go by name.
    test.target_transform = [labelled.class_to_idx[name] for name in test.classes].__getitem__
    train, validation = random_split(labelled, [0.9, 0.1])

    # The head comes first, since a random one would wreck the features.
    features, labels = outputs(backbone, train)
    scale = features.std(0).mean()
    probe = LogisticRegression(C=0.1, max_iter=500).fit(features / scale, labels)
    head = nn.Linear(features.shape[1], len(labelled.classes)).requires_grad_(False)
    rows = probe.classes_[-len(probe.coef_) :]  # for two classes, scikit-learn gives the second's logit alone
    head.weight.zero_()[rows] = torch.tensor(probe.coef_, dtype=torch.float32) / scale
    head.bias.zero_()[rows] = torch.tensor(probe.intercept_, dtype=torch.float32)
    frozen = nn.Sequential(backbone, head.requires_grad_())

    tuned = copy.deepcopy(frozen)
    loader = DataLoader(train, batch_size=16, sampler=RandomSampler(train, num_samples=16 * int(steps)))
    optimizer = torch.optim.AdamW(tuned.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-4, total_steps=len(loader))
    for images, labels in loader:  # counted in steps, since two epochs of a small set change little
        F.cross_entropy(tuned(images), labels, label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    # On few images, tuning may do harm. The validation rows decide, and never the test rows.
    best = min(frozen, tuned, key=lambda net: F.cross_entropy(*outputs(net, validation)).item())
    logits, labels = outputs(best, test)
    print(f"test accuracy {(logits.argmax(1) == labels).float().mean():.3f} on {len(test)} images")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])

"""What a run saves about its pretrained network."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Backbone:
    """A timm network, and how its images were prepared when it was trained."""

    source: str  # a folder, or a repository on the hub
    licence: str
    architecture: str
    arguments: dict[str, Any]  # for timm.create_model
    size: list[int]  # the height and width at which it does best
    has_fixed_size: bool  # as most transformers do
    mean: list[float]
    std: list[float]
    resize: str = "bicubic"  # the filter

    def create(self, size: list[int], **options: Any) -> Any:
        """The network for images of this height and width, without its classifier."""
        import timm  # late, since an exported folder has this file and no timm

        if self.has_fixed_size and size != self.size:
            options["img_size"] = tuple(size)  # timm resamples the position embeddings
        # Given num_classes=0, timm would no longer check that the weights fit. So the classifier is removed afterwards.
        network: Any = timm.create_model(self.architecture, **self.arguments | options)
        network.reset_classifier(0)
        return network

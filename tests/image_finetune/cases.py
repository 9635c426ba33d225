"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

from ..suite.inputs import write_picture

SETTINGS = ["precision=fp32", "model.name=test_resnet", "model.pretrained=false", "data.size=32", "train.epochs=2"]
NAMED_BY = "data.image"


def example(stem, rng, signal, nudge):
    return {"image": write_picture(stem.with_suffix(".png"), rng, signal, nudge)}

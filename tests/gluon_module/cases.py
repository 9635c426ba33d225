"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

from ..suite.inputs import write_picture

SETTINGS = ["model.width=4", "train.epochs=2", "train.batch_size=16"]
NAMED_BY = "data.image"


def example(stem, rng, signal, nudge):
    return {"image": write_picture(stem.with_suffix(".png"), rng, signal, nudge)}

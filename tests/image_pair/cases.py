"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

from ..suite.inputs import write_picture

SETTINGS = ["precision=fp32", "data.size=16", "model.width=4", "train.epochs=2", "train.batch_size=16"]
NAMED_BY = "data.images"


def example(stem, rng, signal, nudge):
    return {
        "first": write_picture(stem.with_name(f"{stem.name}a.png"), rng, 0, nudge),
        "second": write_picture(stem.with_name(f"{stem.name}b.png"), rng, signal, nudge),
    }

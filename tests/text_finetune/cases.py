"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

from ..suite.inputs import text

SETTINGS = ["precision=fp32", "model.name=untrained", "train.epochs=2", "train.batch_size=16"]
NAMED_BY = "data.text"


def example(stem, rng, signal, nudge):
    return {"text": text(rng, signal, nudge)}

"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

SETTINGS = ["train.epochs=2"]
NAMED_BY = "data.features"


def example(stem, rng, signal, nudge):
    """Measurements, of which the first follows the signal."""
    values = rng.normal(size=8)
    values[0] += 5 * signal
    values[-1] += nudge / 1000
    return {f"x{number}": round(value, 4) for number, value in enumerate(values, 1)}

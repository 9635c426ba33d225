"""Earlier character networks with `buckets`: a table of n-gram weights, trained along with the convolution.

Every such run of format 1 has the table. Today's networks lack it, so it is attached when the run is opened or resumed.
"""

from dataclasses import replace
from functools import partial, wraps
from importlib import import_module
from typing import Any

from ...config.settings import Backend
from ...recipe import Implementation, Recipe
from ..folder import RunFolder


def buckets_of(folder: RunFolder) -> int:
    """The rows of a run's table, or 0. Resuming gives a run today's format, and keeps this number in run.json."""
    if folder.format > 2:
        return folder.info.get("buckets", 0)
    saved = folder.read("model.json")
    return saved["buckets"] if "characters" in saved else 0


def with_votes(recipe: Recipe, buckets: int) -> Recipe:
    """The recipe, with networks that have a table of so many rows."""
    if not buckets:
        return recipe
    backends = {backend: partial(_implementation, recipe, backend, buckets) for backend in recipe.backends}
    return replace(recipe, backends=backends)


def _implementation(recipe: Recipe, backend: Backend, buckets: int) -> Implementation:
    plain = recipe.backends[backend]()

    @wraps(plain.build)
    def build(spec: Any, outputs: int) -> Any:
        # For each place in a window, its factor in two hashes: of the whole window, and of its first two thirds.
        whole = [pow(48_271, place + 2, 2**31 - 1) % buckets for place in range(spec.kernel)]
        factors = [[factor, factor if place < 2 * spec.kernel // 3 else 0] for place, factor in enumerate(whole)]
        scale = 3.5 * (spec.ngram_model.cnn_weight.item() if spec.ngram_model else 1)
        network = plain.build(spec, outputs)
        import_module(f"{__package__}._votes_{backend}").attach(network, buckets, outputs, factors, scale)
        return network

    return replace(plain, build=build)

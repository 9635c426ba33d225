"""Predict classes, numbers or labels of texts with a character CNN (PyTorch or MXNet)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import Implementation, Pipeline, Recipe, Task

from .config import PREDICT_SETTINGS, Config
from .public_sets import PUBLIC_SETS


def pipeline() -> Pipeline:
    from trainbook.common.tasks.text_baseline import tfidf_baseline

    from .data import CharacterSpec

    return Pipeline(
        CharacterSpec, baseline=lambda data: tfidf_baseline(data, with_validation=bool(data.config.model.ngrams))
    )


def in_torch() -> Implementation:
    from .model_torch import build
    from .train_torch import fit

    return Implementation(build, fit)


def in_mxnet() -> Implementation:
    from .model_mxnet import build
    from .train_mxnet import fit

    return Implementation(build, fit)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    other_tasks=[Task.regression, Task.multilabel],
    pipeline=pipeline,
    backends={Backend.torch: in_torch, Backend.mxnet: in_mxnet},
    needs=["mxnet", "torch", "pandas"],
    predict_settings=PREDICT_SETTINGS,
    public_sets=PUBLIC_SETS,
)

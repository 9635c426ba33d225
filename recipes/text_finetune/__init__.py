"""Predict classes, numbers or labels of texts with a pretrained Transformers encoder (PyTorch)"""

from trainbook.common.config.settings import Backend
from trainbook.common.data.settings import TABLE_READING
from trainbook.common.recipe import Implementation, Pipeline, Recipe, Task

from .config import Config


def pipeline() -> Pipeline:
    from trainbook.common.tasks.text_baseline import tfidf_baseline

    from .data import TokenSpec

    return Pipeline(TokenSpec, baseline=lambda data: tfidf_baseline(data, with_validation=True))


def in_torch() -> Implementation:
    from .model_torch import build, check
    from .train_torch import fit

    return Implementation(build, fit, check=check)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    other_tasks=[Task.regression, Task.multilabel],
    pipeline=pipeline,
    backends={Backend.torch: in_torch},
    needs=["torch", "pandas", "transformers"],
    predict_settings=[*TABLE_READING, "data.text"],
)

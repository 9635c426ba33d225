"""Classify texts with a pretrained Transformers encoder (PyTorch)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import Implementation, Pipeline, Recipe, Task

from .config import PREDICT_SETTINGS, Config


def pipeline() -> Pipeline:
    from trainbook.common.tasks.text_baseline import tfidf_baseline

    from .data import TokenSpec, prepare, read, read_inputs

    return Pipeline(read, prepare, TokenSpec, read_inputs, baseline=tfidf_baseline)


def in_torch() -> Implementation:
    from .model_torch import build, check
    from .train_torch import fit

    return Implementation(build, fit, check=check)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    pipeline=pipeline,
    backends={Backend.torch: in_torch},
    needs=["torch", "pandas", "transformers"],
    predict_settings=PREDICT_SETTINGS,
)

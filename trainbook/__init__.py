"""Training recipes that people copy because they are right.

model = trainbook.train("crepe", "tickets.csv", out="my_run")
trainbook.load("my_run").predict(["my card is late"])
"""

from pathlib import Path

# Installed, this package holds common/, recipes/ and data/. In a clone they lie beside it.
if not (Path(__file__).parent / "common").is_dir():
    __path__.append(str(Path(__file__).resolve().parent.parent))

from .api import Model, compare, from_mxnet, load, train
from .common.errors import Failed, UserError

__version__ = "0.3.0"
__all__ = ["Failed", "Model", "UserError", "compare", "from_mxnet", "load", "train"]

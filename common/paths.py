"""Where the project's own files are, in a clone or installed."""

import os
from pathlib import Path

PACKAGE = __name__.partition(".")[0]
ROOT = Path(__file__).resolve().parent.parent  # holds common/, recipes/, conf/ and data/
IS_INSTALLED = (ROOT / "__main__.py").exists()
DATAFRAME_FILE = "DataFrame.rows"  # a DataFrame is saved under this name, which messages and the report show


def program_environment() -> dict[str, str]:
    """For a process in which `python -m trainbook` must find this same copy, wherever it stands."""
    if IS_INSTALLED:
        return dict(os.environ)
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}

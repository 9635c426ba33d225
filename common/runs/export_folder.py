"""A model as a folder that predicts from raw input, with ONNX Runtime and the recipe's own preprocessing."""

import json
import subprocess
import sys
import tempfile
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..console import quietly, say, shorten
from ..data.settings import TABLE_READING, Layout
from ..data.spec import Spec, as_tuple
from ..errors import Failed
from ..paths import PACKAGE
from .export import TOLERANCE, network_graph
from .export_code import Code, renamed
from .folder import as_json, create_folder, write_text
from .model import TrainedModel

ALWAYS_TAKEN = ("min_confidence", "top", "data.on_bad")  # by predict.py, beside the recipe's own settings
SHARED_IMPORTS = {
    f"{PACKAGE}.common.console": "quietly",
    f"{PACKAGE}.common.data.spec": "from_json",
    f"{PACKAGE}.common.runs.prediction": "predict as predict_columns",
    f"{PACKAGE}.common.training.inference": "Predictor",
}
TRIAL = """
import json, pathlib, sys
from predict import predict
file = pathlib.Path(sys.argv[1])
items, settings = json.loads(file.read_text())
rows = predict(items, **settings)
file.write_text(json.dumps({"rows": rows, "modules": list(sys.modules)}))
"""


def export_folder(model: TrainedModel, out: Path, int8_rows: Path | None = None) -> None:
    """`model` is on the torch backend, and on the CPU. With `int8_rows`, it is quantised and judged on those."""
    script, modules = _script(model)
    code = Code(modules)
    preprocessing = model.spec.preprocessing()
    graph = network_graph(model)

    def fill(folder: Path) -> None:
        code.write(folder / _package_name(model))
        write_text(folder / "predict.py", script)
        write_text(folder / "model.json", as_json({"spec": asdict(model.spec), "task": asdict(model.task)}))
        if preprocessing.needs_arrays and model.spec.arrays():
            np.savez(folder / "arrays.npz", **model.spec.arrays())
        (folder / "model.onnx").write_bytes(graph)
        loaded = _require_same_predictions(model, folder)
        write_text(folder / "requirements.txt", code.requirements(loaded, optional=preprocessing.packages))
        if int8_rows:
            from .export_int8 import quantise

            quantise(model, folder / "model.onnx", int8_rows, _batch_size(model.spec))

    create_folder(model.recipe.name, out, fill)
    say(f"Wrote {out}. There, install requirements.txt, and then use: from predict import predict")


def _batch_size(spec: Spec) -> int:
    """The quickest on a CPU. More texts would hold more padding, and more images would not stay in its cache."""
    if spec.padding():
        return 16
    batch = as_tuple(spec.encode(spec.probe_inputs(spec.probe())))[0]
    return 4 if batch.ndim > 2 else 1024


def _package_name(model: TrainedModel) -> str:
    return f"{model.recipe.name}_code"


def _script(model: TrainedModel) -> tuple[str, set[str]]:
    """The text of predict.py, and the project's modules that it imports."""
    kind = type(model.spec)
    is_named = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    bases = [kind] if is_named else kind.__bases__  # an earlier run's class may be put together when it is opened
    names = ", ".join(base.__name__ for base in bases)
    classes = [*bases, type(model.task), model.recipe.config]
    imports = sorted([*SHARED_IMPORTS.items(), *((each.__module__, each.__name__) for each in classes)])
    settings = [name for name in model.recipe.reading_settings if name not in TABLE_READING]
    script = (
        Path(__file__)
        .with_name("export_predict.txt")
        .read_text("utf-8")
        .format(
            recipe=model.recipe.name,
            package=_package_name(model),
            standard_imports="" if is_named else "from dataclasses import make_dataclass\n",
            imports="\n".join(f"from {module} import {name}" for module, name in imports),
            spec=names if is_named else f'make_dataclass("Spec", [], bases=({names}))',
            task=type(model.task).__name__,
            config=model.recipe.config.__name__,
            settings=json.dumps([name.replace(".", "_") for name in (*ALWAYS_TAKEN, *settings)]),
            batch_size=_batch_size(model.spec),
        )
    )
    return renamed(script, _package_name(model)), {module for module, _ in imports}


def _require_same_predictions(model: TrainedModel, folder: Path) -> list[str]:
    """Run the folder on generated raw input, in a process of its own. Give the modules that this loaded."""
    with tempfile.TemporaryDirectory(prefix="trainbook-") as scratch:
        items = model.spec.raw_probe(Path(scratch))
        file = Path(scratch, "trial.json")
        config: Any = deepcopy(model.config)
        settings = {}
        if hasattr(config.data, "layout"):  # generated arrays have their bands first, whatever the user's had
            settings["data_layout"] = config.data.layout = Layout.chw
        file.write_text(json.dumps([items, settings]))
        command = [sys.executable, "-B", "-c", f"import sys; sys.path.insert(0, '.'){TRIAL}", str(file)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Failed(f"The folder's predict.py fails, so it was not written.\n{done.stderr[-2000:].strip()}")
        found = json.loads(file.read_text())
        with quietly():
            chunks = list(model.predict(items, config))
    for name in chunks[0]:
        expected = np.concatenate([chunk[name] for chunk in chunks])
        if not _are_alike(expected, [row.get(name) for row in found["rows"]]):
            raise Failed(f"The folder does not give the `{shorten(name)}` that predict does, so it was not written.")
    return found["modules"]


def _are_alike(expected: np.ndarray, found: list[Any]) -> bool:
    if expected.dtype.kind != "f" or len(expected) != len(found):
        return expected.tolist() == found
    gap = TOLERANCE * np.nanmax(np.abs(expected), initial=1)
    return np.allclose(np.array(found, float), expected, rtol=0, atol=gap, equal_nan=True)

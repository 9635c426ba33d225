"""The Python interface."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .catalog import find_recipe
from .common.config.settings import Settings
from .common.console import counted, hiding_folders, quietly, warn
from .common.errors import explained, require
from .running import evaluate_settings, export_run, finished_run, open_model, predict_settings, start_run

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import nn

    from .common.runs.model import TrainedModel

PathLike = str | os.PathLike[str]


def train(
    recipe: str,
    data: "PathLike | DataFrame | None" = None,
    *settings: str,
    test_data: "PathLike | DataFrame | None" = None,
    out: PathLike | None = None,
    init: PathLike | None = None,
    config_path: PathLike | None = None,
    config_name: str | None = None,
    config_dir: PathLike | None = None,
    quiet: bool = False,
) -> "Model":
    """Train a recipe, and return its model.

    Args:
        recipe: its name, such as "crepe".
        data: a file, a folder, a public set's name or a DataFrame. None is the recipe's sample.
        settings: overrides, as on the command line, such as "train.epochs=3".
        test_data: the rows to score on. None holds out a part of `data`.
        out: a new or empty folder for the run. None is runs/<recipe>/<time>.
        init: the folder of a finished run, whose weights to start from.
        config_path: the folder of a YAML file of settings. With a run's folder, that run is repeated.
        config_name: the file's name. None is "config".
        config_dir: one more folder of presets and experiments.
        quiet: whether to print nothing. Reasons for doubt then arrive as Python warnings.

    Raises:
        UserError: for a bad file or setting. The message names the cause.
        Failed: if training diverges or memory runs out.
    """
    from .common.config.files import ConfigFiles
    from .request import Request

    with explained(), quietly(keep_warnings=True) if quiet else nullcontext():
        files = ConfigFiles(_path(config_path), config_name, _path(config_dir))
        request = Request(recipe, data, test_data, settings, files, _path(init))
        require(not request.asks_for_a_sweep(), "train makes one run. Start a sweep with the command line.")
        config, run_dir = request.single_run()
        data = request.data
        test_data = request.test_data
        in_cache = []
        if _is_frame(data) or _is_frame(test_data):
            from .frames import cached_file, expect_frame

            require(_is_frame(data) and (test_data is None or _is_frame(test_data)), MIXED_SOURCES)
            expect_frame(config, recipe)
            data = cached_file(data)
            test_data = None if test_data is None else cached_file(test_data)
            in_cache = [file.parent for file in (data, test_data) if file]
        out = _path(out) or run_dir
        with hiding_folders(*in_cache):
            folder = start_run(request.recipe, config, _path(data), _path(test_data), out, request.init)
    require(folder, "Under torchrun, start the run with the command line.")
    return Model(Path(folder or ""))


def load(folder: PathLike, *settings: str) -> "Model":
    """The model of a finished run.

    Args:
        folder: the run's folder.
        settings: those that `predict` takes on the command line, such as "backend=torch" or "device=cpu".

    Raises:
        UserError: if the folder is no finished run, or no longer fits the recipe's code.
    """
    model = Model(Path(folder).expanduser(), *settings)
    with explained(), quietly():
        _ = model._trained  # so that a bad folder fails here, and the first prediction is as quick as the rest
    return model


def compare(*runs: "PathLike | Model", out: PathLike | None = None) -> "DataFrame":
    """The table of comparison.csv, for models or the folders of runs, evaluations and sweeps.

    `out` is a new or empty folder for that file and report.html. None writes nothing.
    """
    import pandas as pd

    from .comparing import compare_folders

    folders = [run.folder if isinstance(run, Model) else Path(run).expanduser() for run in runs]
    with explained(), quietly(keep_warnings=True):
        return pd.DataFrame(compare_folders(folders, _path(out)))


def from_mxnet(symbol: PathLike, params: PathLike, end_at: str | Sequence[str] = ()) -> "nn.Module":
    """A trained MXNet model as a torch module in eval mode, whole or up to the nodes `end_at`. It needs no MXNet."""
    with explained():
        from .common.convert.module import load_module

        nodes = [end_at] if isinstance(end_at, str) else end_at
        return load_module(Path(symbol).expanduser(), Path(params).expanduser(), nodes)


class Model:
    """A finished run, as `train` and `load` return it.

    Attributes:
        folder: the run's folder.
        metrics: the contents of its metrics.json. The test scores are in `metrics["test"]`.
    """

    def __init__(self, folder: Path, *settings: str) -> None:
        with explained():
            self._saved = finished_run(folder.absolute())
            self._settings = settings
            self._configs: dict[tuple[str, ...], Settings] = {}
            self.folder: Path = self._saved.path
            self.metrics: dict[str, Any] = self._saved.read("metrics.json")

    def predict(
        self, source: "PathLike | DataFrame | Iterable[Any]", *settings: str, keep: str | Sequence[str] = ()
    ) -> "DataFrame":
        """Predict new rows.

        Args:
            source: a path, as the `predict` command takes; a DataFrame; or a list or an array with an item for each
                row. An item is a text, an image's path or array, a pair of those, or a row's values, as the recipe's
                README says. A lone string is a path, so put one text in a list.
            settings: those that say how to read this input, such as "data.text=body" or "data.on_bad=skip". For a
                classifier, "min_confidence=0.9" leaves unsure rows unanswered, and "top=3" gives the likeliest classes.
            keep: columns of a table to copy into the result as text, such as an ID.

        Returns:
            A row for each input, in order: `input`, `prediction` and, from a classifier, a `p_<class>` for each class.
            Classes are strings, spelled as in the training data. A DataFrame's index is kept.

        Raises:
            UserError: if the input cannot be read. The message names the row and the cause.
        """
        import numpy as np
        import pandas as pd

        with (
            explained(),
            quietly(keep_warnings=True),
            self._readable(source, self._config(settings)) as (readable, config),
        ):
            chunks = list(self._trained.predict(readable, config, keep if isinstance(keep, str) else ",".join(keep)))
        columns = {name: np.concatenate([np.asarray(chunk[name]) for chunk in chunks]) for name in chunks[0]}
        result = pd.DataFrame(columns, index=source.index if isinstance(source, pd.DataFrame | pd.Series) else None)
        if isinstance(source, pd.DataFrame):
            from .frames import empty_rows

            is_empty = empty_rows(source)  # a recipe that fills in gaps would predict the mean
            for name in result.columns.drop("input"):
                result[name] = result[name].mask(is_empty)
        return result

    def evaluate(self, source: "PathLike | DataFrame", *settings: str, out: PathLike | None = None) -> dict[str, Any]:
        """Score the model on labelled rows.

        Args:
            source: a path or a DataFrame, in a form that training takes.
            settings: those that `predict` takes, and those that find the labels, such as "data.label=stars".
            out: a new or empty folder for metrics.json, predictions.csv and report.html. None writes nothing.

        Returns:
            A dict shaped like metrics.json. The scores are in its "test", and those of the new rows in "test_new".

        Raises:
            UserError: if the rows cannot be read, or have a class that the model lacks.
        """
        from .common.runs.evaluation import evaluate
        from .common.runs.folder import as_json, create_folder, require_unused

        with explained():
            _require_reading_settings(settings, "evaluate")
            if folder := _path(out):
                require_unused(folder)
            config = evaluate_settings(self._saved, [*self._settings, *settings])
            in_cache = []
            if _is_frame(source):
                from .frames import cached_file, expect_frame

                expect_frame(config, self._saved.recipe)
                source = cached_file(source)
                in_cache = [source.parent]
            path = _path(source)
            require(path and path.exists(), f"{source} does not exist.")
            assert path
            with quietly(keep_warnings=True), hiding_folders(*in_cache):
                evaluation = evaluate(self._saved, self._trained, path, config, [*self._settings, *settings])
                for doubt in evaluation.results.doubts:
                    warn(doubt)
            if folder:
                create_folder(self._saved.recipe, folder, evaluation.write)
        return json.loads(as_json(evaluation.metrics))

    def export(
        self,
        out: PathLike | None = None,
        *,
        onnx: PathLike | None = None,
        int8: bool = False,
        data: PathLike | None = None,
    ) -> None:
        """Write the model for use without PyTorch.

        Args:
            out: a new or empty folder, for predict.py and all that it needs.
            onnx: a file for one graph, whose input your own program prepares.
            int8: whether to quantise the folder's model.
            data: the rows on which to judge the quantised model. None is the run's examples.

        Raises:
            UserError: if something would be overwritten, or quantising does not pay.
            Failed: if the export does not give what `predict` does.
        """
        with explained():
            export_run(self._saved, _path(out), _path(onnx), int8, _path(data))

    def __repr__(self) -> str:
        parts: list[str] = []
        for rows, scores in self._scores().items():
            shown = ", ".join(f"{name}={score:.4g}" for name, score in scores.items() if score is not None)
            parts.append(f"{f'{rows}: ' if parts else ''}{shown or 'not scored'}")
        return f"<{self.metrics['recipe']} model in {self.folder}: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        """In a notebook: the test scores, beside the baselines'."""
        import pandas as pd

        baselines = {each["name"]: each for each in self.metrics["baselines"].values() if each}
        scores = pd.DataFrame([*self._scores().values(), *baselines.values()], [*self._scores(), *baselines])
        title = f"{self.metrics['recipe']} in {self.folder}, on {self.metrics['rows']['test']:,} test rows"
        return f"<p>{escape(title)}</p>{scores[[*self.metrics['test']]].to_html(float_format='{:.4g}'.format)}"

    def _scores(self) -> dict[str, dict[str, float | None]]:
        """Those of all the test rows and, if some are not new, those of the new ones. Formats 1 and 2 cannot tell."""
        scores = {"model": self.metrics["test"]}
        new = dict(self.metrics.get("test_new", {}))
        if new and (rows := new.pop("rows")) < self.metrics["rows"]["test"]:
            scores[f"on the {counted(rows, 'new row')}"] = new
        return scores

    @cached_property
    def _trained(self) -> "TrainedModel":
        return open_model(self._saved, deepcopy(self._config(())))

    def _config(self, settings: tuple[str, ...]) -> Settings:
        """Kept, since composing takes longer than a prediction."""
        _require_reading_settings(settings, "predict")
        if settings not in self._configs:
            self._configs[settings] = predict_settings(find_recipe(self._saved.recipe), [*self._settings, *settings])
        return self._configs[settings]

    @contextmanager
    def _readable(self, source: Any, config: Settings) -> Iterator[tuple[Path | list[Any], Settings]]:
        if isinstance(source, str | os.PathLike):
            hint = " To predict one text, put it in a list." if isinstance(source, str) else ""
            require(os.path.lexists(Path(source).expanduser()), f"{source} does not exist.{hint}")
            yield Path(source).expanduser(), config
        elif _is_frame(source):
            from .frames import expect_frame, temporary_file

            expect_frame(config := deepcopy(config), self._saved.recipe)
            with temporary_file(source) as file:
                yield file, config
        else:
            is_rows = isinstance(source, Iterable) and not isinstance(source, dict | set | bytes)
            require(is_rows, f"predict takes a path, a DataFrame or a list of rows, and not a {type(source).__name__}.")
            yield list(source), config


MIXED_SOURCES = "Give the data and the test data both as DataFrames, or both as paths."


def _require_reading_settings(settings: Sequence[str], method: str) -> None:
    for name in ("backend", "device", "train.batch_size"):
        require(not any(each.startswith(f"{name}=") for each in settings), f"Give {name} to load, not to {method}.")


def _is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _path(value: Any) -> Path | None:
    require(
        value is None or isinstance(value, str | os.PathLike),
        f"Data is a path or a DataFrame, and not a {type(value).__name__}.",
    )
    return None if value is None else Path(value).expanduser()

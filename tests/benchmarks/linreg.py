"""linreg's figures."""

import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from .page import table
from .runs import timed

TABLES = {
    "housing.csv": ("California housing", "data.target=median_house_value"),
    "auto-mpg.csv": ("Auto MPG", "data.target=mpg"),
    "winequality-red.csv": ("Red wine quality", "data.target=quality"),
}


def section(bench, rows=5000, columns=500, repeats=5):
    runs = {
        f"{title}, `{target}`": bench.run(file.removesuffix(".csv"), "linreg", bench.find(f"tables/{file}"), target)
        for file, (title, target) in TABLES.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        wide = bench.run("wide", "linreg", table_with_gaps(Path(folder, "wide.csv"), rows, columns))
    runs[f"Generated: {rows:,} rows of {columns} columns, a tenth of the cells empty"] = wide
    header = ["Table", "R²", "RMSE", "Its relative gap to closed-form least squares", "Time, memory"]
    return f"{table(header, map(row, runs, runs.values()))}\n\n{beside_statsmodels(bench, repeats)}"


def row(title, run):
    rmse = run["test"]["rmse"]
    gap = abs(rmse / run["baselines"]["classical"]["rmse"] - 1)
    cost = "{seconds:.1f} s, {gigabytes:.1f} GB".format(**run)
    return [title, f"{run['test']['r2']:.3f}", f"{rmse:.5g}", f"{gap:.0e}", cost]


def beside_statsmodels(bench, repeats):
    cars = bench.find("tables/auto-mpg.csv")
    ours = []
    plain = []
    for repeat in range(repeats):
        plain.append(timed(sys.executable, "-P", Path(__file__).with_name("plain_statsmodels.py"), cars)["seconds"])
        ours.append(bench.run(f"auto-mpg_{repeat}", "linreg", cars, "data.target=mpg")["seconds"])
    return (
        f"On Auto MPG, a whole run takes {median(ours):.1f} s, which is **{median(ours) / median(plain):.1f}×** the "
        f"{median(plain):.1f} s of a script that prints statsmodels' summary. Each is a median of {repeats}."
    )


def table_with_gaps(path, rows, columns):
    """Features that share one factor, and a target that depends on them all."""
    rng = np.random.default_rng(1)
    features = pd.DataFrame(rng.normal(rng.normal(size=(rows, 1)), size=(rows, columns))).add_prefix("x")
    target = rng.normal(features @ rng.normal(size=columns))
    features.mask(rng.random(features.shape) < 0.1).assign(y=target).round(4).to_csv(path, index=False)
    return path

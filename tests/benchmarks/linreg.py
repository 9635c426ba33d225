"""linreg's figures."""

import sys
import tempfile
from statistics import median

from .page import table
from .runs import timed

TABLES = {
    "housing.csv": ("California housing", "data.target=median_house_value"),
    "auto-mpg.csv": ("Auto MPG", "data.target=mpg"),
    "winequality-red.csv": ("Red wine quality", "data.target=quality"),
}


def section(bench):
    rows = []
    for file, (title, target) in TABLES.items():
        run = bench.run(file.removesuffix(".csv"), "linreg", bench.find(f"tables/{file}"), target)
        rmse, exact = run["test"]["rmse"], run["baselines"]["classical"]["rmse"]
        cost = "{seconds:.1f} s, {gigabytes:.1f} GB".format(**run)
        rows.append(
            [f"{title}, `{target}`", f"{run['test']['r2']:.3f}", f"{rmse:.5g}", f"{abs(rmse / exact - 1):.0e}", cost]
        )

    imports, runs = [], []
    for _ in range(5):
        imports.append(timed(sys.executable, "-c", "import numpy; numpy.bool = bool; import mxnet, sklearn")["seconds"])
        with tempfile.TemporaryDirectory() as out:
            runs.append(timed("make", "run", "RECIPE=linreg", f"OUT={out}", f"PYTHON={sys.executable}")["seconds"])
    return (
        table(["Table", "R²", "RMSE", "Its relative gap to closed-form least squares", "Time, memory"], rows)
        + f"\n\n`make run RECIPE=linreg` takes {median(runs):.1f} s as a whole, which is "
        f"**{median(runs) / median(imports):.1f}×** the time of `import mxnet, sklearn`. Each is a median of five."
    )

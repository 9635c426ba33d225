"""The sample is a.csv: ten generated rows of y = 4x, without a header."""

import shutil
from pathlib import Path

import numpy as np


def write(folder: Path) -> Path:
    return Path(shutil.copyfile(Path(__file__).with_name("a.csv"), folder / "a.csv"))


def write_customers(folder: Path) -> Path:
    """Generated customers, who are likelier to leave if they are new, pay more, or are on the monthly plan."""
    rng = np.random.default_rng(0)
    lines = ["months,fee,plan,leaves"]
    for _ in range(400):
        months = rng.integers(1, 60)
        fee = rng.uniform(20, 100)
        plan = rng.choice(["monthly", "yearly"])
        log_odds = fee / 15 - months / 6 + 2 * (plan == "monthly")
        lines.append(f"{months},{fee:.2f},{plan},{'yes' if log_odds > rng.logistic() else 'no'}")
    (folder / "customers.csv").write_text("\n".join(lines))
    return folder / "customers.csv"


OTHER_SAMPLES = {"data.label=leaves": write_customers}  # the smoke runs each

"""What the report leads with, and the digits that it shows."""

import re
from importlib import import_module

import numpy as np
import pytest
import statsmodels.formula.api as smf

from .conftest import RECIPE, homes


def test_the_report_leads_with_comparable_effects(train):
    frame = homes(400).assign(ward=[f"w{row % 8}" for row in range(400)])
    frame["y"] = 3000 * (frame.y + 20 * (frame.index % 8) + 100 * (np.abs(frame.age - 40) > 20))
    page = (train(frame, "model.errors=ordinary") / "report.html").read_text()
    lead, _, rest = page.partition("<h2>Test scores")
    drawn = dict(re.findall(r'class="effect"><span>(.*?)<.*?class="number">(\S+)', lead, re.DOTALL))
    assert list(drawn)[0] == "area" and sum(term.startswith("ward=") for term in drawn) == 3

    fit = smf.ols("y ~ area + age + town + ward", frame).fit()
    expected = {"area": 2 * frame.area.std(ddof=0) * fit.params["area"], "town=York": fit.params["town[T.York]"]}
    assert {term: drawn[term] for term in expected} == {term: f"{round(x, -3):,.0f}" for term, x in expected.items()}
    assert "<details><summary>The equation" in rest and "&lt; 0.001" in rest
    assert not re.search(r"\de\+\d|\bnetwork\b", re.sub(r"<[^>]*>", " ", page))
    assert "use scikit-learn's HistGradientBoostingRegressor" in train.out


@pytest.mark.parametrize(
    ("value", "margin", "text"),
    [(133_512.7, 9_400, "133,500"), (-0.0123456, 0.0021, "-0.0123"), (-0.4, 300, "0"), (2.5e-20, 1e-21, "2.5e-20")],
)
def test_a_number_has_the_digits_that_its_interval_supports(value, margin, text):
    assert import_module(f"trainbook.recipes.{RECIPE}.effects").rounded(value, margin) == text

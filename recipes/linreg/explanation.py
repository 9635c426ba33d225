"""What a run says of its saved model: lines for the terminal, coefficients.csv, and the values for report.html."""

from trainbook.common.data.dataset import Data
from trainbook.common.recipe import Explanation
from trainbook.common.training.checkpoint import Weights

from .effects import as_text, bars
from .equation import explain_line
from .odds import explain_odds
from .uncertainty import describe_errors


def explain(data: Data, weights: Weights) -> Explanation:
    design = data.spec
    store = data.rows.store
    found = explain_odds(data, weights) if design.is_logistic else explain_line(data, weights)
    remarks = store.notices + design.whitening.notices(design.term_names, len(data.split.train)) + found.remarks
    story = describe_fit(data)
    about_errors = describe_errors(data, found.uncertainty)
    values = {
        "story": story,
        "found": found,
        "errors": about_errors,
        "remarks": remarks,
        "effects": bars(found.effects, design.is_logistic),
        "coefficients": [as_text(row, design.is_logistic) for row in found.table],
        "design": design,
        "left_out": store.roles.left_out,
    }
    lines = ["", story, found.summary, about_errors, *remarks, ""]
    return Explanation(lines, tables={"coefficients.csv": found.csv}, values=values)


def describe_fit(data: Data) -> str:
    design = data.spec
    rows = len(data.split.train)
    story = f"The saved model is this fit, to {rows:,} rows."
    if len(data.split.test):
        story += " It never saw your test set."
    elif data.split.left_out or (data.config.data.test_fraction and rows > 2):
        story = f"After scoring, it was refitted on all {rows:,} rows. The saved model is this refit."
    if design.weight_column:
        story += f" The fit is weighted by {design.weight_column}, and the scores are not."
    if design.log_target:
        story += f" Predictions and scores are in the units of {data.rows.target_name}, and estimate its median."
    return story

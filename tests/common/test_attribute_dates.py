"""A date that describes a row's subject does not order the rows."""

from pathlib import Path

import pytest

from trainbook.common.data.table.dates import date_columns
from trainbook.common.data.table.delimited import Row
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table

ATTRIBUTES = ["date_of_birth", "birthdate", "DOB", "D.O.B.", "patientDOB", "Born", "YearBuilt", "yr_built", "hire_date"]
ATTRIBUTES += ["Geburtsdatum", "fecha de nacimiento", "出生日期", "model_year", "year founded", "expiry"]
EVENTS = ["date", "sold", "visit_date", "created_at", "build_date", "airborne at", "adobe_export", "Yorkshire date"]


@pytest.mark.parametrize("name", ATTRIBUTES + EVENTS)
def test_only_the_date_of_an_event_may_order_the_rows(name):
    rows = [Row(day, [f"2020-01-{day:02}"]) for day in range(1, 20)]
    table = Table(Path("table.csv"), [name], True, rows.__iter__, "generated")
    assert date_columns(table, [0], Sentinels()) == ([0] if name in EVENTS else [])

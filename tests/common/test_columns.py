"""Rows of totals, and values that mark a missing one."""

from collections import Counter

import numpy as np
import pytest

from trainbook.common.data.settings import TableSettings
from trainbook.common.data.table.columns import read_columns
from trainbook.common.data.table.sentinels import Sentinels, likely_sentinels
from trainbook.common.data.table.tables import open_table


def summary_lines(tmp_path, rows):
    """The lines that are refused as summaries, in a table of a name and two numbers. `|` ends a row."""
    (tmp_path / "table.csv").write_text(f"name,x,y|{rows}".replace("|", "\n"))
    found = read_columns(open_table(tmp_path / "table.csv", TableSettings()), [1, 2], [], TableSettings(), Sentinels())
    assert all("this row is the total" in message for ((_, message),) in found.errors.values())
    return sorted(found.lines[list(found.errors)])


@pytest.mark.parametrize("last", ["Total,1210,8.75", "Average,302.5,1.75", ",1210,8.75"])
def test_a_row_of_totals_is_not_data(tmp_path, last):
    assert summary_lines(tmp_path, f"fir,1200,0.5|oak,,12.25|elm,3,-7|ash,3,1|yew,4,2|{last}") == [7]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("a,1,2|b,3,5|c,5,11|Total,9,18|Average,3,6|Source: us,,", [5, 6]),
        ("Grand total,9,18|a,1,2|b,3,5|c,5,11", [2]),
        ("a,1,2|b,3,5|North Total,4,7|c,5,11|d,1,1|South Total,6,12|Total,10,19", [4, 7, 8]),
        ("Total,7,7|Average,3,6|Good,1,2|Average,2,2|Poor,5,10", []),
        ("a,1,0|b,3,1|Total loss,9,1|Total loss,8,0|Total loss,7,0", []),
    ],
)
def test_summaries_anywhere_and_names_that_only_look_like_them(tmp_path, rows, lines):
    assert summary_lines(tmp_path, rows) == lines


def test_a_last_row_that_is_a_sum_by_accident(tmp_path):
    assert summary_lines(tmp_path, "a,2,10|b,2,10|c,4,20|d,8,40|e,16,80|f,32,160") == []
    assert summary_lines(tmp_path, "a,2,10|b,3,15|c,4,20|d,5,25|e,6,30|,20,100") == [7]


RNG = np.random.default_rng(0)
BELL, TAILED = RNG.normal(20, 8, 500).round(1), RNG.lognormal(5, 1.2, 500).round()


@pytest.mark.parametrize(
    ("column", "sentinels"),
    [
        (BELL, [-200] * 2),
        (BELL, [-999] * 5 + [-998] * 3 + [9999] * 4),
        (BELL, [99] * 3),
        (BELL, [-9999]),
        (BELL, [999.9]),
        (BELL, [-32768, 9.96921e36]),
        (np.arange(18.0, 80), [-1]),
        (np.arange(1.0, 6), [-9]),
        (BELL * 6, [-200] * 100),
        (TAILED, [-200] * 2),
        (np.arange(12.0), [-999] * 2),
        (np.arange(1.0, 6), [-999] * 2),
        (np.arange(1.0, 6), [99] * 2),
    ],
)
def test_sentinels_are_found(column, sentinels):
    assert likely_sentinels(np.concatenate([column, sentinels, [np.nan]])) == Counter(sentinels)


@pytest.mark.parametrize(
    "column",
    [
        np.repeat(BELL, 2),
        np.repeat(TAILED, 2),
        np.append(BELL + 1000, [0] * 50),
        np.append(BELL, 1e6),
        np.clip(TAILED, 30, 500),
        np.repeat(2.0 ** np.arange(14), 5),
        np.repeat([1.0, 2, 3, 500], 20),
        np.repeat(np.arange(-1.0, 100), 3),
        np.append(np.arange(40.0), [150] * 2),
        np.append(np.arange(24.0), [120] * 40),
        np.minimum(TAILED, 999),
        np.repeat([199.0, 299, 499, 999], 9),
        np.append(np.linspace(-2.2, 2.2, 200), [-3] * 3),
    ],
    ids=["bell", "long tail", "zeros", "one outlier", "capped", "doublings", "codes", "from -1"]
    + ["repeated extreme", "cap beyond a gap", "cap of nines", "prices", "round end of a tail"],
)
def test_real_values_are_no_sentinels(column):
    assert likely_sentinels(column) == {}


def test_keys_follow_what_cells_mean_however_their_column_is_read(tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n5,$1\n5.0,$1\nFir,$2\nFIR,$3\nNA,$4\n-9,$5\n0,$6\n-0,$7\n")
    table, sentinels = open_table(tmp_path / "table.csv", TableSettings()), Sentinels.parse("-9")
    keys, *others = (
        read_columns(table, numeric, worded, TableSettings(), sentinels, compared=[0, 1]).keys
        for numeric, worded in (([0, 1], []), ([], [0, 1]), ([], []))
    )
    assert all(np.array_equal(keys, other) for other in others)
    assert list(keys[::2, 0]) == list(keys[1::2, 0]) and len(set(keys[:, 0])) == 4 and keys[4, 0] == 0

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainbook.common.data.draws import Subset
from trainbook.common.data.relations import NO_LINK, Relations
from trainbook.common.data.settings import Order, TableSettings
from trainbook.common.data.splits import split_rows
from trainbook.common.errors import UserError

from ..helpers import write_csv
from .conftest import load, module

CHAIN = np.column_stack([np.arange(200), np.arange(1, 201)])


def split(pairs, groups=None, given=None, seed=0, scenes=None, **options):
    """Also checks what holds for every split. Images that have one number in `scenes` are near-copies."""
    pairs = np.array(pairs)
    groups = np.full(len(pairs), NO_LINK) if groups is None else np.array(groups)
    given = np.zeros(len(pairs), int) if given is None else np.array(given)
    relations = Relations(
        tickets=np.arange(len(pairs), dtype=np.uint64),
        links=np.column_stack([pairs, np.where(groups == NO_LINK, NO_LINK, groups + pairs.max() + 1)]),
        exact=np.unique(pairs, axis=0, return_inverse=True)[1].ravel(),
        copies=pairs if scenes is None else scenes[pairs],
    )
    found = split_rows(relations, None, given, {}, TableSettings(**options), seed, draw=module("cuts").draw_pairs)
    parts = found.train, found.validation, found.test
    assert sorted([*np.concatenate(parts), *found.skipped]) == list(range(len(pairs)))
    for ids in (pairs, groups):
        in_subset = [set(ids[rows].flat) - {NO_LINK} for rows in parts]
        assert sum(map(len, in_subset)) == len(set.union(*in_subset))
    return found


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-1, 40), st.integers(-1, 40), st.integers(-1, 9)), min_size=2), st.booleans())
def test_nothing_is_ever_on_two_sides(rows, has_groups):
    rows = np.array(rows)
    try:
        found = split(rows[:, :2], rows[:, 2] if has_groups else None)
    except UserError as error:
        assert "data.group" in str(error) and "--test-data" in str(error)
    else:
        assert len(found.train) > 1 and (len(found.test) or len(rows) == 2)


def test_separate_pairs_and_whole_sets_lose_no_row():
    assert list(split(np.arange(200).reshape(-1, 2)).counts().values()) == [70, 10, 20, 0]
    objects = [(10 * each + a, 10 * each + b) for each in range(10) for a in range(5) for b in range(a)]
    assert list(split(objects).counts().values()) == [70, 10, 20, 0]
    assert list(split(np.arange(200).reshape(-1, 2), np.arange(100) // 10).counts().values()) == [70, 10, 20, 0]
    assert list(split(objects, seed=1).test) != list(split(objects).test)


def test_a_video_is_cut_in_order_whatever_the_order_of_its_rows_or_names():
    rng = np.random.default_rng(0)
    for pairs in (CHAIN, rng.permutation(201)[CHAIN]):
        found = split(pairs)
        assert found.train.max() < found.validation.min() < found.test.min() == 160 and len(found.skipped) == 2
    shuffled = rng.permutation(CHAIN)
    assert shuffled[split(shuffled).test].min() == 160


@pytest.mark.parametrize(("frames", "steps"), [(400, [2]), (400, [5]), (400, [30]), (100, range(1, 11))])
def test_a_video_is_cut_in_order_whatever_its_steps(frames, steps):
    pairs = np.array([(start, start + step) for step in steps for start in range(frames - step)])
    found = split(pairs)
    assert pairs[found.train].max() < pairs[found.test].min()


def test_several_videos_are_held_out_whole():
    found = split([(50 * video + start, 50 * video + start + 5) for video in range(10) for start in range(45)])
    assert not set(found.train // 45) & set(found.test // 45) and not found.skipped


@pytest.mark.parametrize("groups", [None, np.arange(90) // 9])
def test_near_copies_across_all_videos_cost_no_row(groups):
    videos = [(10 * video + start, 10 * video + start + 1) for video in range(10) for start in range(9)]
    found = split(videos, groups, scenes=np.zeros(100, int))
    assert list(found.counts().values()) == [63, 9, 18, 0]
    assert groups is not None or list(found.test) == list(range(72, 90))


def test_an_order_can_be_asked_for():
    assert list(split(np.arange(200).reshape(-1, 2), split=Order.ordered).test) == list(range(80, 100))
    assert list(split(CHAIN, split=Order.ordered).skipped) == [139, 159]


def test_a_dense_web_is_cut_at_random():
    pairs = np.random.default_rng(0).integers(100, size=(2000, 2))
    found = split(pairs)
    assert len(found.test) / (2000 - len(found.skipped)) == pytest.approx(0.25, abs=0.08)
    assert pairs[found.test].min() < 20 and len(found.train) > 400


def test_groups_that_an_image_joins_are_still_held_out_whole():
    found = split(CHAIN, np.arange(200) // 20)
    assert len(found.test) == 40 and 0 < len(found.skipped) <= 6


@pytest.mark.parametrize(("pairs", "groups"), [([(0, other) for other in range(1, 50)], None), (CHAIN, [0] * 200)])
def test_a_split_that_cannot_be_made(pairs, groups):
    with pytest.raises(UserError, match="--test-data.*data.group"):
        split(pairs, groups)


def test_a_given_test_set_is_whole_and_training_gives_way():
    found = split(CHAIN, np.arange(200) // 7, [Subset.train] * 150 + [Subset.test] * 50)
    assert list(found.test) == list(range(150, 200))
    assert [row for row in found.skipped if row > 140] == [147, 148, 149]


@pytest.mark.parametrize("step", [1, -1])
def test_a_list_in_date_order_is_tested_on_its_latest_pairs(rows, tmp_path, step):
    days = np.datetime64("2024-01-01") + np.arange(len(rows))[::step]
    listed = [(first, second, level, day) for (first, second, level, *_), day in zip(rows, days, strict=True)]
    table = write_csv(tmp_path / "set/dated.csv", [("first", "second", "target", "taken"), *listed])
    split = load(table, "data.folds=2").split
    assert (
        days[split.train].max() < days[split.validation].min() <= days[split.validation].max() < days[split.test].min()
    )
    assert np.array_equal(np.argsort(split.times), np.argsort(days))
    shuffled = load(table, "data.split=shuffled").split
    assert days[shuffled.train].max() > days[shuffled.test].min()

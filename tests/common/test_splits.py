"""The split and its folds, on rows that are described only by how they are related."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from trainbook.common.data.folds import draw_folds
from trainbook.common.data.relations import NO_LINK, Relations
from trainbook.common.data.settings import Order, TableSettings
from trainbook.common.data.splits import split_rows
from trainbook.common.errors import UserError

TRAIN, VALIDATION, TEST = range(3)
PROPERTY = settings(max_examples=150, deadline=None, derandomize=True)


def split(count, classes=None, *, exact=None, copies=None, groups=None, times=None, sets=None, seed=0, **options):
    """By default, no row is related to another, and all are in the training file."""
    exact = np.arange(count) if exact is None else np.array(exact)
    relations = Relations(
        tickets=np.arange(count, dtype=np.uint64),
        links=np.array([NO_LINK] * count if groups is None else groups)[:, None],
        exact=exact,
        copies=(exact if copies is None else np.array(copies))[:, None],
        times=None if times is None else np.array(times),
    )
    classes = None if classes is None else np.array(classes)
    sets = np.array([TRAIN] * count if sets is None else sets, np.int8)
    return split_rows(relations, classes, sets, {}, TableSettings(**options), seed, date_column="day")


def sets_of(found):
    return [found.train.tolist(), found.validation.tolist(), found.test.tolist()]


def are_apart(numbers, found):
    """Whether no number is in two sets."""
    held = [set(np.array(numbers)[rows]) for rows in sets_of(found)]
    return sum(map(len, held)) == len(set.union(*held))


def folds_of(found, count, classes=None):
    rows = len(found.known)
    return draw_folds(found, classes, np.zeros(rows, np.int8), count, validation_fraction=0.1, seed=0)


def test_each_class_is_split_in_proportion_and_tiny_ones_survive():
    classes = np.repeat(range(5), [100, 20, 3, 2, 1])
    found = split(len(classes), classes)
    assert np.bincount(classes[found.test]).tolist() == [20, 4, 1, 1]
    assert np.bincount(classes[found.train]).tolist() == [70, 14, 2, 1, 1]


def test_the_seed_decides():
    tests = [split(100, [0, 1] * 50, seed=seed).test.tolist() for seed in (0, 0, 1)]
    assert tests[0] == tests[1] != tests[2]


@pytest.mark.parametrize("seed", range(3))
def test_added_rows_move_few_others(seed):
    before = split(1000, np.arange(1000) % 3, seed=seed)
    after = split(1050, np.arange(1050) % 3, seed=seed)
    assert np.isin(before.test, after.test).mean() > 0.93
    assert np.isin(before.validation, after.validation).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_group_that_is_found_moves_few_other_rows(seed):
    classes = np.arange(1000) % 2
    copies = np.arange(1000)
    copies[2:12:2] = 0
    moved = np.setxor1d(split(1000, classes, seed=seed).test, split(1000, classes, copies=copies, seed=seed).test)
    assert len(moved) <= 12


@PROPERTY
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), min_size=2, max_size=60), st.integers(0, 9))
def test_every_row_is_counted_once_and_a_repeat_with_one_label_is_used_once(rows, seed):
    inputs, classes = map(np.array, zip(*rows, strict=True))
    try:
        found = split(len(rows), classes, exact=inputs, seed=seed, test_fraction=0.4, validation_fraction=0.3)
    except UserError:
        assume(False)
    assert sorted([*found.used, *found.skipped]) == list(range(len(rows)))
    assert sorted(rows[row] for row in found.used) == sorted(set(rows))
    assert set(classes[found.train]) == set(classes)


@PROPERTY
@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2), st.sampled_from([TRAIN] * 6 + [TEST])), min_size=8),
    st.booleans(),
    st.booleans(),
)
def test_near_copies_cost_no_row_stop_no_run_and_change_no_given_set_or_order(rows, has_classes, is_dated):
    copies, classes, sets = map(np.array, zip(*rows, strict=True))
    case = {"classes": classes if has_classes else None, "sets": sets, "times": range(len(rows)) if is_dated else None}
    try:
        plain = split(len(rows), **case)
    except UserError:
        assume(False)
    found = split(len(rows), copies=copies, **case)
    assert not found.skipped and found.used.tolist() == list(range(len(rows)))
    if TEST in sets:
        assert found.test.tolist() == np.flatnonzero(sets == TEST).tolist()
    if plain.times is not None:
        assert sets_of(found) == sets_of(plain)
    trained = set(copies[found.train])
    assert found.is_new(found.test, found.train).tolist() == [each not in trained for each in copies[found.test]]


@PROPERTY
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from([TRAIN] * 6 + [TEST])), min_size=4), st.booleans())
def test_no_group_of_the_users_is_in_two_sets(rows, is_dated):
    groups, sets = zip(*rows, strict=True)
    try:
        found = split(len(rows), groups=groups, sets=sets, times=range(len(rows)) if is_dated else None)
    except UserError:
        assume(False)
    assert are_apart(groups, found) and sum(found.counts().values()) == len(rows)


def test_near_copies_stay_together_and_fractions_count_rows():
    copies = np.concatenate([np.arange(600) // 30, np.arange(600, 1000)])
    found = split(1000, copies % 2, copies=copies)
    assert are_apart(copies, found) and len(found.copied_rows()) == 600
    assert len(found.test) == pytest.approx(200, abs=20)
    assert "data.near_copies=false" in found.notes[0]


def test_a_few_near_copies_need_no_remark_about_the_score():
    found = split(1000, copies=np.maximum(np.arange(1000), 3))
    assert not found.notes and len(found.copied_rows()) == 4


@pytest.mark.parametrize("positions", [1, 2, 3, 9])
def test_a_fixed_camera_gives_sets_of_the_usual_sizes(positions):
    classes = np.arange(400) % 2
    found = split(400, classes, copies=np.random.default_rng(0).integers(0, positions, 400))
    for rows, asked in zip(sets_of(found), (280, 40, 80), strict=True):
        assert asked / 1.5 <= len(rows) <= asked * 1.5 + 2
        assert set(classes[rows]) == {0, 1}


def test_one_large_group_lets_no_small_one_apart():
    classes = np.arange(400) // 200
    copies = np.where(classes, 200, np.arange(400) // 2)
    found = split(400, classes, copies=copies)
    assert np.bincount(classes[found.test]).tolist() == [40, 40] and "too large" in found.notes[0]
    assert found.is_new(found.test, found.train).tolist() == (classes[found.test] == 0).tolist()


def test_given_sets_are_whole_and_their_copies_stay_in_training():
    sets = [TRAIN] * 4 + [VALIDATION] * 2 + [TEST] * 4
    found = split(10, [0, 1, 0, 1, 0, 0, 0, 0, 1, 1], exact=[0, 1, 2, 3, 0, 0, 2, 2, 3, 9], sets=sets)
    assert sets_of(found) == [[0, 1, 2, 3], [4, 5], [6, 7, 8, 9]] and not found.skipped
    assert found.is_new(found.test, found.train).tolist() == [False, False, False, True]


@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_rows_are_held_out_wherever_they_stand(step):
    times = np.arange(100)[::step]
    found = split(100, times=times)
    assert [sorted(times[rows]) for rows in sets_of(found)] == [[*range(70)], [*range(70, 80)], [*range(80, 100)]]
    assert sets_of(split(100, times=times, split=Order.shuffled)) == sets_of(split(100))


def test_an_ordered_split_leaves_out_the_earlier_rows_of_a_held_out_group():
    found = split(100, groups=np.arange(100) // 6, split=Order.ordered)
    assert sets_of(found) == [[*range(66)], [*range(70, 78)], [*range(80, 100)]]
    assert found.left_out == [66, 67, 68, 69, 78, 79]


def test_choices_go_by_the_new_validation_rows_if_there_are_enough():
    def validation_rows(familiar):
        copies = np.arange(1000)
        copies[700 : 700 + familiar] = 0
        return split(1000, copies=copies, times=range(1000)).choosing_by_new_rows().validation.tolist()

    assert validation_rows(familiar=40) == [*range(740, 800)]
    assert validation_rows(familiar=90) == [*range(700, 800)]


def test_folds_test_every_row_once_and_keep_near_copies_together():
    copies = np.arange(300) // 3
    folds = folds_of(split(300, copies % 2, copies=copies), 5, copies % 2)
    assert sorted(row for fold in folds for row in fold.test) == [*range(300)]
    assert all(are_apart(copies, fold) and len(fold.test) == 60 for fold in folds)


def test_near_copies_never_stop_the_folds():
    folds = folds_of(split(100, copies=np.arange(100) % 3), 5)
    assert [len(fold.test) for fold in folds] == [20] * 5


def test_there_may_be_more_folds_than_rows_of_a_class():
    classes = np.arange(24) % 3
    folds = folds_of(split(24, classes), 10, classes)
    assert sorted(len(fold.test) for fold in folds) == [2] * 6 + [3] * 4
    assert all(set(classes[fold.train]) == {0, 1, 2} for fold in folds)

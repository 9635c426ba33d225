import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from trainbook.common.data.labels import NO_LABEL, number_classes
from trainbook.common.data.settings import DataSettings, OnBad
from trainbook.common.data.splits import split_by_class, split_groups
from trainbook.common.errors import UserError
from trainbook.common.training.batches import BatchSampler


def split(keys, labels, sides=None, seed=0, **options):
    sides = np.array(sides or [0] * len(keys), np.int8)
    return split_by_class(np.array(keys), np.array(labels), list("abcde"), sides, {}, DataSettings(**options), seed)


def numbered(spellings, exact=False):
    different = list(dict.fromkeys(spellings))
    classes, labels = number_classes(different, np.array([different.index(each) for each in spellings]), exact)
    return classes, labels.tolist()


def test_integers_are_any_integers_in_numeric_order():
    assert numbered(["10", "-1", "2", "NA", ""]) == (["-1", "2", "10"], [2, 0, 1, NO_LABEL, NO_LABEL])


def test_na_among_names_is_a_name():
    assert numbered(["NA", "EU", "None", "NaN", "#N/A"])[0] == ["EU", "NA", "None"]
    assert numbered(["*", "**"])[0] == ["*", "**"]
    assert numbered(["1", "none"], exact=True)[0] == ["1", "none"]


def test_spellings_of_one_label_are_one_class():
    assert numbered(["spam", "Spam", "Spam", "ham"]) == (["Spam", "ham"], [0, 0, 0, 1])
    assert numbered(["5", "5.0", "5.00e+00", "5", "1.1", "1.10"])[0] == ["1.1", "1.10", "5"]
    assert numbered(["a", "A"], exact=True)[0] == ["A", "a"]


def test_too_many_classes():
    with pytest.raises(UserError, match="limit is 1,000 classes"):
        numbered([str(number) for number in range(1001)])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), min_size=2, max_size=60), st.integers(0, 9))
def test_every_row_is_counted_once_and_no_input_is_on_two_sides(rows, seed):
    keys, labels = map(np.array, zip(*rows, strict=True))
    try:
        result = split(keys.tolist(), labels, seed=seed, test_fraction=0.4, validation_fraction=0.3)
    except UserError:
        assume(False)
    sides = [result.train, result.validation, result.test]
    assert sorted([*np.concatenate(sides), *result.skipped]) == list(range(len(rows)))
    assert sum(len(set(keys[side])) for side in sides) == len(set(keys))
    assert sum(map(len, sides)) == len(set(rows))
    assert set(labels[result.train]) == set(labels)
    assert set(result.conflicts) == {row for row, key in enumerate(keys) if len(set(labels[keys == key])) > 1}


def test_each_class_is_split_in_proportion_and_tiny_ones_survive():
    labels = [0] * 100 + [1] * 20 + [2] * 3 + [3] * 2 + [4]
    result = split(range(len(labels)), labels)
    assert np.bincount(result.labels[result.test]).tolist() == [20, 4, 1, 1]
    assert np.bincount(result.labels[result.train]).tolist() == [70, 14, 2, 1, 1]


def test_the_seed_decides():
    tests = [split(range(100), [0, 1] * 50, seed=seed).test.tolist() for seed in (0, 0, 1)]
    assert tests[0] == tests[1] != tests[2]


def test_a_given_test_set_is_scored_whole_and_its_overlap_leaves_training():
    result = split([1, 2, 3, 4, 3, 3, 4], [0, 1, 0, 1, 1, 1, 1], [0, 0, 0, 0, 2, 2, 2])
    assert (result.train.tolist(), result.test.tolist()) == ([0, 1], [4, 5, 6])
    assert result.skipped == {2: "also in the test set", 3: "also in the test set"}


def test_a_test_class_that_training_lacks():
    case = [1, 2, 3, 4], [1, 2, 0, 2], [0, 0, 2, 2]
    with pytest.raises(UserError, match="no training row has: a"):
        split(*case)
    result = split(*case, on_bad=OnBad.skip)
    assert [result.classes[label] for label in result.labels[result.test]] == ["c"]


def test_a_single_class():
    with pytest.raises(UserError, match=r"single class \(b\)"):
        split([1, 2, 3], [1, 1, NO_LABEL])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2), st.sampled_from([0] * 6 + [2])), min_size=4),
    st.booleans(),
)
def test_no_group_of_near_copies_is_on_two_sides(rows, has_classes):
    copies, labels, sides = map(np.array, zip(*rows, strict=True))
    try:
        if has_classes:
            found = split_by_class(np.arange(len(rows)), labels, list("abc"), sides, {}, DataSettings(), 0, copies)
        else:
            found = split_groups([copies], sides, {}, DataSettings(), 0)
    except UserError:
        assume(False)
    groups = [set(copies[part]) for part in (found.train, found.validation, found.test)]
    assert sum(map(len, groups)) == len(set.union(*groups)) and sum(found.counts().values()) == len(rows)


def test_fractions_count_rows_and_not_groups():
    copies = np.concatenate([np.arange(600) // 30, np.arange(600, 1000)])
    found = split_by_class(np.arange(1000), copies % 2, list("ab"), np.zeros(1000), {}, DataSettings(), 0, copies)
    assert len(found.test) == pytest.approx(200, abs=20) and found.copies == 600


def test_a_class_that_is_one_scene_is_still_tested_and_the_run_says_why():
    labels = np.arange(200) % 2
    copies = np.where(labels, 1, np.arange(200))
    found = split_by_class(np.arange(200), labels, list("ab"), np.zeros(200), {}, DataSettings(), 0, copies)
    assert np.bincount(labels[found.test]).tolist() == [20, 20] and "on every side: b." in found.remarks()[0]


@settings(deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 50), st.booleans())
def test_batches_neither_pad_nor_drop(count, size, by_length):
    rows = np.arange(count) * 2
    sampler = BatchSampler(rows, size, np.arange(2 * count) % 17 if by_length else None)
    batches = [plan.rows for plan in sampler]
    assert sorted(np.concatenate(batches)) == rows.tolist() and len(batches) == len(sampler)
    assert size >= max(map(len, batches)) <= min(map(len, batches)) + 1


def test_long_texts_get_smaller_batches():
    lengths = np.random.default_rng(0).lognormal(7, 1.5, 2000).clip(1, 100_000).astype(int)
    batches = [plan.rows for plan in BatchSampler(np.arange(2000), 64, lengths)]
    assert max(len(rows) * lengths[rows].max() for rows in batches) < 1.3 * 64 * 2048
    assert max(map(len, batches)) == 63 and sorted(np.concatenate(batches)) == list(range(2000))


def test_batches_follow_from_numpys_seed():
    sampler, orders = BatchSampler(np.arange(50), 8), []
    for seed in (0, 0, 1):
        np.random.seed(seed)
        orders.append([(plan.rows.tolist(), plan.seed) for plan in sampler])
    assert orders[0] == orders[1] != orders[2]

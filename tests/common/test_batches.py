import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trainbook.common.training.batches import BatchSampler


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

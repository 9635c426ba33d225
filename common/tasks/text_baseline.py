"""The classical model for texts: a linear one, on TF-IDF of words, word pairs and runs of characters."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..data.dataset import Data
from ..data.text.alphabet import commonest
from ..progress import with_progress
from .baselines import Baseline, baseline_rows, first_of, fitted_baseline
from .linear_fit import fit_outputs, unfitted_biases

MOST_BYTES = 20_000_000  # of training text. Fitting takes up to 100 bytes of memory for each
MOST_WEIGHTS = 2**25  # for each kind of n-gram. With very many classes, only the commonest n-grams are kept
CHARACTERS_AT_ONCE = 2_000_000
BUCKETS = 2**22  # n-grams are hashed, since a vocabulary of them could fill the memory


def tfidf_baseline(data: Data, with_validation: bool = False) -> Baseline:
    """For inputs that are texts, which it reads whole. If they are very many or long, it is fitted to fewer.

    `with_validation` says that the recipe's model will learn from the validation rows too.
    """
    from sklearn.feature_extraction.text import TfidfTransformer

    rows = _rows_within_memory(data, baseline_rows(data, with_validation))
    counts = [sparse.vstack(kind) for kind in zip(*map(_count, _chunks(data, rows)), strict=True)]
    # A run of characters must occur in two texts. Column 0 is always kept, so that neither kind is left empty.
    columns = [
        np.union1d(commonest(np.bincount(kind.indices), least, MOST_WEIGHTS // data.task.outputs), [0])
        for kind, least in zip(counts, (1, 2), strict=True)
    ]
    scalers = [
        TfidfTransformer(sublinear_tf=True).fit(kind[:, kept]) for kind, kept in zip(counts, columns, strict=True)
    ]

    def features(counts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
        parts = zip(scalers, counts, columns, strict=True)
        return sparse.hstack([scaler.transform(kind[:, kept]) for scaler, kind, kept in parts], "csr")

    training = features(counts)
    del counts
    weight = np.zeros((training.shape[1], data.task.outputs), np.float32)
    biases = unfitted_biases(data, rows)
    for output, weights, bias in fit_outputs(data, rows, training, "baseline"):
        weight[:, output] = weights
        biases[output] = bias

    def outputs_of(some: np.ndarray) -> np.ndarray:
        return np.concatenate([features(_count(texts)) @ weight + biases for texts in _chunks(data, some)])

    name, estimator = ("linear SVM", "LinearSVC") if data.task.classes else ("ridge regression", "Ridge")
    return fitted_baseline(
        f"word and character TF-IDF + {name}", len(rows), data, outputs_of, f"TfidfVectorizer and {estimator}"
    )


def _count(texts: list[str]) -> list[sparse.csr_matrix]:
    """Two matrices with a row for each text: its words and word pairs, and the 1- to 5-grams inside its words."""
    from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

    counting = {"n_features": BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(ngram_range=(1, 2), **counting).transform(texts)
    # Each different word is cut into n-grams once, which is several times quicker than cutting every text.
    vocabulary = CountVectorizer(analyzer=str.split, dtype=np.float32)
    occurrences = vocabulary.fit_transform(texts)
    runs = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 5), **counting)
    return [words, occurrences @ runs.transform(vocabulary.get_feature_names_out())]


def _chunks(data: Data, rows: np.ndarray) -> Iterator[list[str]]:
    chunks = np.array_split(rows, min(data.rows.store.lengths[rows].sum() // CHARACTERS_AT_ONCE + 1, len(rows)))
    for chunk in with_progress(chunks, len(chunks), "baseline's n-grams"):
        yield [data.rows.inputs[row] for row in chunk]


def _rows_within_memory(data: Data, rows: np.ndarray) -> np.ndarray:
    """Of these rows, a random MOST_BYTES of text, and one more row for each class that these would miss."""
    rows = np.random.default_rng(data.config.seed).permutation(rows)
    ends = np.cumsum([len(data.rows.inputs[row].encode()) for row in rows])
    return first_of(data, rows, int(np.searchsorted(ends, MOST_BYTES)) + 1)

"""Intervals and paired tests, by leaving out or swapping whole groups of rows. docs/scores.md explains the choices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..console import counted

Interval = tuple[float, float] | None  # None where the rows cannot give one

TAIL = 0.025  # on each side of an interval or a test
MOST_BLOCKS = 500
RUN_LENGTH = 5  # in autocorrelation times. Runs this long miss about a tenth of the variance
FEWEST_RUNS = 8  # with fewer, the paired test could hardly ever decide
SWAPS = 2000
UNSEEN_SPREAD = 0.1  # a few groups that happen to agree do not prove that all would
BEYOND_CHANCE = 3.1  # standard errors, which chance exceeds once in a thousand times


class Blocks:
    """The units of resampling. Each is a whole group of rows, or several.

    Without `times`, groups are merged only if there are many, and at random. With `times`, which order the rows, each
    block is a run of neighbouring groups. Its length follows from `losses`: (rows, models), the judged model's first.
    """

    def __init__(self, groups: np.ndarray, times: np.ndarray | None = None, losses: np.ndarray | None = None) -> None:
        _, first_rows, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        self.rows = len(groups)
        self.groups = len(sizes)
        self.count = min(self.groups, MOST_BLOCKS)
        self.effective_groups = self.rows**2 / float(sizes @ sizes or 1)  # fewer, if their sizes are uneven
        self.freedom = self.effective_groups - 1  # of Student's t
        self.are_runs = False  # whether dependence in time made the blocks longer
        if times is None:
            place = first_rows.argsort().argsort()  # so that it makes no difference how the groups are numbered
            self.of_row = np.random.default_rng(0).permutation(self.groups)[place[group]] % self.count
            return

        # A group lies where it begins. One that spans the period stays whole, and does not chain the others together.
        beginnings = np.unique(group[np.argsort(times, kind="stable")], return_index=True)[1]
        place = beginnings.argsort().argsort()[group]
        memory = 1.0 if losses is None else _longest_memory(losses, place)
        length = max(int(RUN_LENGTH * (memory - 1)), 1)
        runs = max(self.groups // length, FEWEST_RUNS)
        if runs < self.groups:
            self.are_runs = True
            self.count = min(runs, MOST_BLOCKS)
            self.effective_groups = min(self.effective_groups, max(self.groups / memory, self.count))
            self.freedom = min(self.freedom, self.count - 1)
        self.of_row = place * self.count // self.groups

    def describe(self) -> str:
        """A sentence on how the dependence between rows was allowed for, or "" if they count as independent."""
        if self.are_runs:
            return (
                "Neighbours in time may have similar errors, so these rows "
                f"count as {self.count:,} runs of about {round(self.rows / self.count):,}."
            )
        if self.groups < self.rows:
            return f"Related rows are not independent evidence, so these count as {counted(self.groups, 'group')}."
        return ""

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each block, the sum of its rows' values, or by default their number."""
        return np.bincount(self.of_row, values, self.count)

    def counts(self, labels: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
        """(blocks, classes)."""
        return np.bincount(self.of_row * classes + labels, weights, self.count * classes).reshape(self.count, classes)


class Metric(NamedTuple):
    """A score as a formula of sums over the rows, so that it is quickly found again with blocks left out or swapped."""

    terms: tuple[np.ndarray, ...]  # each has a sum, or a row of sums, for every block
    formula: Callable[..., np.ndarray]  # of the terms' totals; NaN where the score is undefined
    bounds: Callable[[float, np.ndarray, Blocks], Interval]  # from the score, and its values without each block

    def changed_by(self, *changes: np.ndarray | int) -> np.ndarray:
        """The score once these are added to the totals of the terms."""
        with np.errstate(all="ignore"):
            return self.formula(*(term.sum(axis=0) + change for term, change in zip(self.terms, changes, strict=True)))

    @property
    def score(self) -> float | None:
        score = float(self.changed_by(*[0] * len(self.terms)))
        return score if len(self.terms[0]) and np.isfinite(score) else None

    def interval(self, blocks: Blocks) -> Interval:
        """By the jackknife."""
        if (score := self.score) is None:
            return None
        return self.bounds(score, self.changed_by(*map(np.negative, self.terms)), blocks)


def autocorrelations(series: np.ndarray) -> np.ndarray:
    """Those of a centred series that is not all 0, at each lag from 0."""
    spectrum = np.abs(np.fft.rfft(series / np.abs(series).max(), 2 * len(series))) ** 2
    covariances = np.fft.irfft(spectrum)[: len(series)]
    return covariances / covariances[0]


def autocorrelation_time(series: np.ndarray) -> float:
    """How many values of a centred series tell as much about its mean as one independent value would.

    It is the sum of the autocorrelations, up to the first pair of them that is not positive (Geyer, 1992).
    """
    if not series.any():
        return 1.0
    pairs = autocorrelations(series)[: len(series) // 2 * 2].reshape(-1, 2).sum(axis=1)
    initial = pairs[np.logical_and.accumulate(pairs > 0)]
    return max(float(2 * initial.sum() - 1), 1.0)


def _longest_memory(losses: np.ndarray, place: np.ndarray) -> float:
    """The longest autocorrelation time, in groups, of any model's losses or of their gap to the first model's."""
    losses = np.where(np.isfinite(losses), losses, 0.0)
    losses /= np.abs(losses).max() or 1
    series = np.hstack([losses, losses[:, 1:] - losses[:, :1]]).T
    varying = (each - each.mean() for each in series if np.ptp(each))
    return max((autocorrelation_time(np.bincount(place, each)) for each in varying), default=1.0)


def jackknife_variance(left_out: np.ndarray) -> float:
    """A score's variance, from its values with each block left out in turn."""
    return float((len(left_out) - 1) * left_out.var())


def proportion_interval(score: float, left_out: np.ndarray, blocks: Blocks, evidence: float) -> Interval:
    """Clopper and Pearson's interval, for as many independent rows as would give this variance (Korn and Graubard).

    A score of 0 or 1 has no variance, and counts as `evidence` rows, or fewer if they are related.
    """
    if blocks.groups < 2:
        return 0.0, 1.0
    fewest = np.clip(evidence, 1, blocks.rows) / blocks.rows * blocks.effective_groups
    variance = jackknife_variance(left_out) * (blocks.rows - 1) / blocks.rows
    rows = min((score * (1 - score) + UNSEEN_SPREAD / fewest) / (variance + UNSEEN_SPREAD / fewest**2), blocks.rows)
    from scipy.special import betaincinv, stdtrit  # late, since predicting needs no SciPy

    rows *= (stdtrit(blocks.rows - 1, TAIL) / stdtrit(max(blocks.freedom, 1), TAIL)) ** 2
    # With few rows of each class, macro F1 is biased low. The interval takes in the jackknife's correction too.
    corrected = np.clip(score + (blocks.count - 1) * (score - left_out.mean()), 0, 1)
    lower, upper = sorted([score, corrected])
    low = betaincinv(lower * rows, (1 - lower) * rows + 1, TAIL) if lower > 0 else 0
    high = betaincinv(upper * rows + 1, (1 - upper) * rows, 1 - TAIL) if upper < 1 else 1
    return float(low), float(high)


def error_interval(error: float, left_out: np.ndarray, blocks: Blocks) -> Interval:
    """Student's interval for the logarithm of an error."""
    if blocks.groups < 2 or (error and not np.isfinite(left_out).all()):
        return None
    if not error:
        return 0.0, 0.0
    left_out = left_out / error
    # Where a few blocks hold most of the variance, it is itself uncertain (Satterthwaite's degrees of freedom).
    squares = (left_out - left_out.mean()) ** 2
    freedom = 2 * blocks.count * squares.mean() ** 2 / squares.var() if squares.var() else np.inf
    spread = np.sqrt(jackknife_variance(left_out) + 1 / blocks.effective_groups**2)
    from scipy.special import stdtrit

    with np.errstate(over="ignore"):
        factor = np.exp(stdtrit(min(freedom, blocks.count - 1), 1 - TAIL) * spread)
        return (float(error / factor), float(error * factor)) if np.isfinite(error * factor) else None


def differ_beyond_chance(first: Metric, second: Metric) -> bool:
    """The paired test of two models. If they were as good as each other, swapping their predictions in random blocks
    would often give as large a gap between their scores.
    """
    swaps = np.random.default_rng(0).integers(2, size=(SWAPS + 1, len(first.terms[0]))).astype(float)
    swaps[0] = 0  # which gives the gap that was observed
    moved = [swaps @ (other - own) for own, other in zip(first.terms, second.terms, strict=True)]
    gaps = np.abs(first.changed_by(*moved) - second.changed_by(*map(np.negative, moved)))
    return bool(np.mean(gaps[1:] < gaps[0] * (1 - 1e-9)) > 1 - 2 * TAIL)


def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that are lower. An equal one counts as half."""
    others = np.sort(others)
    return (np.searchsorted(others, values) + np.searchsorted(others, values, "right")) / (2 * len(others) or 1)


def rise_together(first: np.ndarray, second: np.ndarray, blocks: Blocks) -> bool:
    """Whether two numbers' ranks agree beyond chance, as in Spearman's rho."""
    return is_beyond_chance((share_below(first, first) - 0.5) * (share_below(second, second) - 0.5), blocks)


def is_beyond_chance(agreement: np.ndarray, blocks: Blocks) -> bool:
    """Whether the rows' values, which chance would leave about 0, are clearly above it."""
    sums = blocks.sums(agreement)
    if blocks.are_runs:  # they may be too few for the rule below, but each is a long sum, and so Student's t applies
        from scipy.special import ndtr, stdtrit

        critical = stdtrit(blocks.count - 1, ndtr(BEYOND_CHANCE))
        return bool(sums.sum() > critical * np.sqrt(blocks.count) * sums.std(ddof=1) + 1e-9)
    return bool(sums.sum() > BEYOND_CHANCE * np.linalg.norm(sums) + 1e-9)

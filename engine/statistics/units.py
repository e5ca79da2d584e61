"""Which rows belong together. Every fold, split and exchange of rows is made here, so that none parts a unit."""

import functools
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crossedge.errors import option

FOLDS = 5
MIN_UNITS = 4  # in each of two groups; with fewer, no relabelling can reach the 5% level
STRETCHES = 50  # a sequence is held out in this many parts, so that few rows are lost to the gaps around them

Split = tuple[np.ndarray, np.ndarray]  # the rows to train on, and those to test on


def turns(codes: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have its code, which is a unit's or a class's."""
    order, sizes, found = np.argsort(codes, kind="stable"), np.bincount(codes), np.empty(len(codes), np.int64)
    found[order] = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return found


@dataclass(frozen=True)
class Units:
    """The sets of rows that are independent of one another: single rows, copies, subjects, or blocks of a sequence."""

    rows: int
    unit: np.ndarray | None = None  # each row's, numbered by content or in time order; None if the rows are independent
    beside: np.ndarray | None = None  # in a sequence, the adjacent block that each row is nearer to
    text: str = "rows"
    doubt: str | None = None  # if the rows may be independent after all, how the user can settle it
    copies: np.ndarray | None = None  # each row's set of copies, if the table has any, whether or not they matter
    blocks: int = 0  # in the whole sequence
    unseen: np.ndarray | None = None  # rows that are only ever tested on
    inflation: float = 1.0  # blocks aren't quite independent, so a sum over them has this many times their variances

    @property
    def are_rows(self) -> bool:
        return self.unit is None

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's unit, numbered without gaps."""
        if self.unit is None:
            return np.arange(self.rows)
        return (np.cumsum(np.bincount(self.unit) > 0) - 1)[self.unit]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @property
    def count(self) -> int:
        return self.rows if self.are_rows else len(self.sizes)

    def take(self, rows: np.ndarray) -> Self:
        """The units of the rows at some positions."""
        taken = {
            name: one[rows] for name in ("unit", "beside", "copies", "unseen") if (one := vars(self)[name]) is not None
        }
        return replace(self, rows=len(rows), **taken)

    def with_unseen(self, unseen: np.ndarray) -> Self:
        """Units whose folds score these rows too, but never train on them."""
        return replace(self, unit=self.codes if self.are_rows else self.unit, unseen=unseen)

    def columns(self) -> list[np.ndarray]:
        """What defines them, for the key of anything that is stored."""
        return [one.astype(np.int64) for one in (self.unit, self.beside) if one is not None]

    def _are_enough(self, labels: np.ndarray | None) -> bool:
        """Whether two classes each have enough units to be compared. Without labels, whether two halves would."""
        if self.are_rows or self.sizes.max() > self.rows / 2:
            return self.are_rows
        if labels is None:
            return self.count >= 2 * MIN_UNITS
        holders = np.bincount(np.unique(labels.astype(np.int64) * self.count + self.codes) // self.count)
        return self.count > MIN_UNITS + 1 and int(np.sum(holders >= MIN_UNITS)) >= 2

    def shortage(self, labels: np.ndarray | None = None) -> str | None:
        """If there aren't enough units, a sentence that says what to do."""
        fix = "a longer sequence" if self.beside is not None else "more of them"
        cause = "That is too few" if labels is None else "That is too few in each class"
        advice = f"{cause} to judge; give {fix}, or {option('independent')} if the rows are unrelated."
        return None if self._are_enough(labels) else advice

    def doubt_about(self, pvalue: float) -> str | None:
        """Why a test of dependence is undecided, if it is. What it finds on units holds for single rows too."""
        return self.shortage() or (self.doubt if pvalue > 0.05 else None)

    def effective_rows(self, losses: np.ndarray) -> float:
        """How many independent rows would fix the mean of these losses, of about 0 to 1, as well as the units do.

        Few mistakes can't show how they cluster, so a wholly wrong unit is added, with a weight that fades as more
        units have one. Without any mistake, each unit counts once.
        """
        if self.are_rows:
            return self.rows
        deviations, typical = losses - losses.mean(), float(self.sizes @ self.sizes) / self.rows
        totals = np.bincount(self.codes, deviations) * (1 + 2 / self.count)  # as Student's t widens a bound
        added = typical / (1 + np.count_nonzero(np.bincount(self.codes, np.abs(losses) > 0.5))) ** 2
        return self.rows / max(1.0, float((totals @ totals + added * typical) / (deviations @ deviations + added)))

    def standard_error(self, losses: np.ndarray) -> float:
        return float(losses.std()) / self.effective_rows(losses) ** 0.5

    def spread(self, shuffled: np.ndarray) -> np.ndarray:
        """Shuffled rows, put so that each unit has one before any has a second."""
        return shuffled if self.are_rows else shuffled[np.argsort(turns(self.codes[shuffled]), kind="stable")]

    def part(self, divisor: float) -> np.ndarray:
        """Of shuffled rows, those of the first 1/divisor of the units."""
        count = int(self.count / divisor)
        if self.are_rows:
            return np.arange(count)
        return np.flatnonzero(np.isin(self.codes, self.codes[turns(self.codes) == 0][:count]))

    def few_rows(self, limit: int) -> int:
        """How many of the spread rows a tree can take before it mostly joins rows of one unit; at most the limit."""
        return limit if self.are_rows else min(limit, max(150, self.count * 4 // 5))

    def one_each(self, shuffled: np.ndarray) -> np.ndarray:
        """Rows that are independent: one of each unit at random. A block is three memories long, and gives three."""
        if self.beside is None:
            return np.sort(self.spread(shuffled)[: self.count])
        return np.sort(self.spread(shuffled)[: 3 * self.count])

    def folds(self, labels: np.ndarray) -> list[Split]:
        """The folds of shuffled rows, stratified where the classes allow."""
        if not self.are_rows:
            return self.dealt_folds(labels)
        from sklearn.model_selection import KFold, StratifiedKFold

        count = min(FOLDS, len(labels))
        splitter = StratifiedKFold(count) if np.bincount(labels).max() >= count else KFold(count)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a class with fewer rows than folds is fine
            return list(splitter.split(labels, labels))

    def dealt_folds(self, labels: np.ndarray, across: bool = False) -> list[Split]:
        """Such folds without scikit-learn, whose import takes longer than a quick question does.

        Those that go `across` each hold a part of every one of the usual folds.
        """
        whole = self.codes if self.beside is None else self.codes * STRETCHES // self.count
        # The units are dealt out class by class. A unit goes by the label of its first row.
        _, first, whole = np.unique(whole, return_index=True, return_inverse=True)
        turn = np.argsort(np.lexsort((first, labels[first])))
        fold = ((turn + across * (turn // FOLDS)) % FOLDS)[whole]
        return [self._split(fold == at) for at in np.unique(fold)]

    @cached_property
    def plain_folds(self) -> list[Split]:
        """Such folds where there are no classes."""
        return self.dealt_folds(np.zeros(self.rows, np.int8))

    def smaller(self, folds: list[Split], divisor: int) -> list[Split]:
        """Two splits that test the same rows as the folds, and train on 1/divisor as many units."""
        splits, wanted = [], self.take(folds[0][0]).count / divisor
        for some in folds[:2], folds[2:]:
            pool = functools.reduce(np.intersect1d, [train for train, _ in some])
            own = self.take(pool)
            splits.append((pool[own.part(max(1, own.count / wanted))], np.concatenate([test for _, test in some])))
        return splits

    def _split(self, held: np.ndarray) -> Split:
        """In a sequence, the half blocks around the held rows are too like them to train on."""
        barred = held if self.unit is None or self.beside is None else held | np.isin(self.beside, self.unit[held])
        barred = barred if self.unseen is None else barred | self.unseen
        return np.flatnonzero(~barred), np.flatnonzero(held)

    def partners(self, keys: np.ndarray, kept: int) -> np.ndarray:
        """The row that lends each row its Y. About `kept` rows, those of the least random keys, keep their own.

        Each other unit takes the Y of the next, whole, so that the exchanged rows hang together as the kept ones do.
        """
        partner, order = np.arange(self.rows), np.argsort(keys)
        if self.are_rows:
            partner[order[kept:]] = np.roll(order[kept:], -1)
            return partner
        members = order[np.argsort(self.codes[order], kind="stable")]
        starts = self.sizes.cumsum() - self.sizes
        # The least of many keys is small, so its last bits rank the units.
        drawn = np.argsort(keys[members[starts]] & 0xFFFFFFFF, kind="stable")
        rest = drawn[min(self.count - 2, max(2, round(kept / self.rows * self.count))) :]
        rest = rest[np.argsort(self.sizes[rest], kind="stable")]  # a unit borrows from one of about its own size
        lender = np.arange(self.count)
        lender[rest] = np.roll(rest, -1)
        own = self.codes[members]
        turn = np.arange(self.rows) - starts[own]
        partner[members] = members[starts[lender[own]] + turn % self.sizes[lender[own]]]
        return partner

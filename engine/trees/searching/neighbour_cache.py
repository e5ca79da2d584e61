"""What a build learns about each point's neighbourhood, kept so that an update need not learn it again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crossedge.errors import StorageError, option
from crossedge.runtime import in_chunks, thread_count
from crossedge.trees.compiled import U, kernel
from crossedge.trees.points import read_only
from crossedge.trees.searching.search import NONE, Neighbours

MAX_UNSTORED_COLUMNS = 4  # up to this many columns, searching again costs less than storing the lists


class NeighbourCache(NamedTuple):
    """A point keeps its slot for as long as it exists, so few lists change. An update's places are these slots."""

    slots: np.ndarray  # of each point; a slot beyond the lists belongs to a point that was stored without one
    lists: Neighbours  # each slot's neighbouring slots, which may include those of removed points
    algorithm: str  # the search that suited the points
    storable: bool = True  # if not, it is kept only in memory
    index: Any = None  # what that search can use again
    changed: np.ndarray = np.empty(0, np.bool_)  # for each slot, whether the last update wrote it

    @classmethod
    def from_log(
        cls, slots: np.ndarray, logged: np.ndarray, offsets: Sequence[np.ndarray], bounds: np.ndarray, algorithm: str
    ) -> NeighbourCache:
        """From rows of a slot, its neighbours less itself and its lower bound. A slot's last row overrides the rest."""
        lists = Neighbours.blank(int(logged.max()) + 1, len(offsets))
        lists.lower_bounds[:] = np.nan
        log, count = (read_only(logged), tuple(map(read_only, offsets)), read_only(bounds)), len(lists.places)
        in_chunks(lambda start, stop: _replay(*log, lists, start, stop), count, count // thread_count() + 2**16)
        if np.isnan(lists.lower_bounds).any():
            raise StorageError(f"A stored tree is damaged; run `check` with {option('repair', True)}.")
        return cls(slots, lists, algorithm)

    def renumbered(self, number: np.ndarray, count: int) -> NeighbourCache:
        """The cache for `count` points, given each earlier point's new number or NONE. New ones have the slot NONE."""
        slots = np.full(count + 1, NONE, np.int32)  # the spare one takes the points that are gone
        slots[number] = self.slots
        return self._replace(slots=slots[:-1], changed=np.empty(0, np.bool_))

    def lists_among(self, old: np.ndarray) -> Neighbours:
        """A copy of the lists without the places that aren't `old`. Their own lists are empty, with no bound."""
        out = Neighbours.blank(len(old), self.lists.places.shape[1])
        in_chunks(lambda start, stop: _copy(self.lists, old, out, start, stop), len(old), 2**16)
        return out


@kernel
def _replay(slots: np.ndarray, offsets: tuple, bounds: np.ndarray, out: Neighbours, start: int, stop: int) -> None:
    for at in range(U(len(slots))):
        slot = slots[at]
        if start <= slot < stop:
            out.lower_bounds[U(slot)] = bounds[at]
            for rank in range(len(offsets)):
                out.places[U(slot), rank] = slot + offsets[rank][at]


@kernel
def _copy(lists: Neighbours, old: np.ndarray, out: Neighbours, start: int, stop: int) -> None:
    for own in range(U(start), U(stop)):
        out.lower_bounds[own] = lists.lower_bounds[own] if old[own] else np.inf
        for rank in range(out.places.shape[1]):
            other = U(lists.places[own, rank]) if old[own] else own
            out.places[own, rank] = other if old[other] else own

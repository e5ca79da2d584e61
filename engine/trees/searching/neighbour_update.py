"""Neighbour lists that take in further points, one pair at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crossedge.runtime import parallel, thread_count, using_threads
from crossedge.trees.compiled import U, inlined
from crossedge.trees.points import Points, squared_distance

TURN = 64  # new points that are worth a thread of their own
OLD, GONE = -1, -2


class NeighbourUpdate(NamedTuple):
    """`search.Neighbours` for all places, with what it takes to change them."""

    places: np.ndarray
    lower_bounds: np.ndarray
    changed: np.ndarray
    status: np.ndarray  # of each place: OLD, GONE, or a new point's row in `squares`
    squares: np.ndarray  # to the listed places; infinite for an unused one
    scratch: np.ndarray  # a thread's row for an old list, which seldom changes twice
    points: Points
    order: np.ndarray


def in_turns[T](
    prepare: Callable[[np.ndarray, NeighbourUpdate], Callable[[T], None]],
    new_places: np.ndarray,
    batch_size: int,
    shares: Sequence[T],
    update: NeighbourUpdate,
) -> None:
    """Compare all new places with every share of the candidates, so that no two threads hold the same list at once.

    `prepare` takes up to `batch_size` new places, and returns the function that compares them with one share. The
    batches are dealt to the threads, and move on to the next thread's shares after each turn.
    """
    parts = min(thread_count(), len(shares), len(new_places) // TURN + 1)
    batches = np.array_split(new_places, -(-len(new_places) // (batch_size * parts)) * parts)

    def take(turn: int, part: int) -> None:
        for batch in filter(len, batches[(part + turn) % parts :: parts]):
            with using_threads(1):  # one share after another, with a look for Ctrl-C in between
                parallel(prepare(batch, update._replace(scratch=update.scratch.copy())), shares[part::parts])

    for turn in range(parts):
        parallel(functools.partial(take, turn), range(parts))


@inlined
def insert(order: np.ndarray, places: np.ndarray, values: np.ndarray, own: int, place: int, value: float) -> None:
    """Put a measured point into the list of the point `own`, if it belongs there."""
    rank = width = len(places)
    while rank and value <= values[rank - 1]:
        held = places[rank - 1]
        if value == values[rank - 1] and held != own and order[held] <= order[place]:
            break
        rank -= 1
    if rank < width and not (rank and places[rank - 1] == place):  # padding repeats a place
        for later in range(width - 1, rank, -1):
            places[later], values[later] = places[later - 1], values[later - 1]
        places[rank], values[rank] = place, value


@inlined
def _offer(update: NeighbourUpdate, own: int, other: int, value: float) -> None:
    lower_bound, places, row = update.lower_bounds[U(own)], update.places[U(own)], update.status[U(own)]
    if value > lower_bound:
        return
    values, update.changed[U(own)] = update.scratch if row == OLD else update.squares[U(row)], True
    if row == OLD:
        _open(update, own, places, values)
    if value < lower_bound:
        update.lower_bounds[U(own)] = min(lower_bound, max(value, values[len(values) - 1]))  # one of them is left out
        insert(update.order, places, values, own, other, value)
        return
    for rank in range(len(values)):  # at the lower bound, an unlisted point might win the tie, so tied entries go
        if values[rank] >= lower_bound:
            places[rank], values[rank] = own, np.inf


@inlined
def _open(update: NeighbourUpdate, own: int, places: np.ndarray, values: np.ndarray) -> None:
    """Measure a list, and close its gaps."""
    used = 0
    for rank in range(len(places)):
        place, places[rank], values[rank] = places[rank], own, np.inf
        if place != own:
            places[used], values[used] = place, squared_distance(update.points, own, place)
            used += 1


@inlined
def offer_pair(update: NeighbourUpdate, new: int, other: int, value: float) -> None:
    """Offer each point of a pair to the other's list. Two new points each find the pair for themselves."""
    for side in range(1 + (update.status[U(other)] == OLD)):
        _offer(update, other if side else new, new if side else other, value)

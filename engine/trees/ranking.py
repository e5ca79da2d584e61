"""Neighbour lists that take in further points, one pair at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from crossedge.runtime import parallel, thread_count, using_threads
from crossedge.trees.compiled import U, inlined
from crossedge.trees.points import Points, square

T = TypeVar("T")

TURN = 64  # new points that are worth a thread of their own
OLD, GONE = -1, -2


class Ranking(NamedTuple):
    """`search.Lists` for all places, with what it takes to change them."""

    places: np.ndarray
    floors: np.ndarray
    changed: np.ndarray
    seats: np.ndarray  # of each place: OLD, GONE, or a new point's row in `squares`
    squares: np.ndarray  # to the listed places; infinite for an unused one
    scratch: np.ndarray  # a thread's row for an old list, which seldom changes twice
    points: Points
    order: np.ndarray


def in_turns(
    prepare: Callable[[np.ndarray, Ranking], Callable[[T], None]],
    news: np.ndarray,
    most: int,
    shares: Sequence[T],
    ranking: Ranking,
) -> None:
    """Let all new places meet every share of the targets, so that no two threads hold the same list at once.

    `prepare` takes a batch of at most `most` new places, and returns the function that lets it meet one share. The
    batches are dealt to the threads, and move on to the next thread's shares after each turn.
    """
    parts = min(thread_count(), len(shares), len(news) // TURN + 1)
    batches = np.array_split(news, -(-len(news) // (most * parts)) * parts)

    def take(turn: int, part: int) -> None:
        for batch in filter(len, batches[(part + turn) % parts :: parts]):
            with using_threads(1):  # one share after another, with a look for Ctrl-C in between
                parallel(prepare(batch, ranking._replace(scratch=ranking.scratch.copy())), shares[part::parts])

    for turn in range(parts):
        parallel(functools.partial(take, turn), range(parts))


@inlined
def insert(order: np.ndarray, places: np.ndarray, values: np.ndarray, own: int, place: int, value: float) -> None:
    """Put a measured point into the list of the point `own`, if it belongs there."""
    slot = width = len(places)
    while slot and value <= values[slot - 1]:
        held = places[slot - 1]
        if value == values[slot - 1] and held != own and order[held] <= order[place]:
            break
        slot -= 1
    if slot < width and not (slot and places[slot - 1] == place):  # padding repeats a place
        for later in range(width - 1, slot, -1):
            places[later], values[later] = places[later - 1], values[later - 1]
        places[slot], values[slot] = place, value


@inlined
def _enlist(ranking: Ranking, own: int, other: int, value: float) -> None:
    floor, places, seat = ranking.floors[U(own)], ranking.places[U(own)], ranking.seats[U(own)]
    if value > floor:
        return
    values, ranking.changed[U(own)] = ranking.scratch if seat == OLD else ranking.squares[U(seat)], True
    if seat == OLD:
        _open(ranking, own, places, values)
    if value < floor:
        ranking.floors[U(own)] = min(floor, max(value, values[len(values) - 1]))  # one of the two doesn't fit
        insert(ranking.order, places, values, own, other, value)
        return
    for slot in range(len(values)):  # at the floor, the list can't tell who else would win the tie
        if values[slot] >= floor:
            places[slot], values[slot] = own, np.inf


@inlined
def _open(ranking: Ranking, own: int, places: np.ndarray, values: np.ndarray) -> None:
    """Measure a list, and close its gaps."""
    data, rows, used = ranking.points.data, ranking.points.rows, 0
    for slot in range(len(places)):
        place, places[slot], values[slot] = places[slot], own, np.inf
        if place != own:
            places[used], values[used] = place, square(data, U(rows[U(own)]), U(rows[U(place)]))
            used += 1


@inlined
def introduce(ranking: Ranking, new: int, other: int, value: float) -> None:
    """Tell the lists of both of a pair, once. Another new point will find this one for itself."""
    for side in range(1 + (ranking.seats[U(other)] == OLD)):
        _enlist(ranking, other if side else new, new if side else other, value)

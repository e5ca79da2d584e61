"""Which dependences remain once other columns are given: the order of a target's columns, and the direct links."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import igraph
import numpy as np

from crossedge.analyses.exchanged import MAX_ROWS, Shuffled
from crossedge.heldout.information import honest_information, score_sides
from crossedge.options import Record
from crossedge.runtime import executor
from crossedge.statistics.conditioning import Given
from crossedge.statistics.independence import Verdict
from crossedge.statistics.information import NOTHING
from crossedge.statistics.sides import Side, column_side, explained

NEAR_COPY = 0.9  # the share of a column's variance that another explains
LINK_ROWS, MIN_ROWS = 10_000, 20
LINK_LEVEL = 0.01  # a pair meets many tests, and must pass them all
NEAREST = 3  # of a column's links, whose subsets are given

Pair = tuple[str, str]


def in_order(
    table: Shuffled, target: str, pairs: Sequence[Record], limit: int, alpha: float, proportion: float
) -> list[Record]:
    """Forward selection from the first of the `pairs`, while a column adds beyond chance, by Bonferroni's bound."""
    if pairs[0]["adjusted_pvalue"] > alpha:
        return []
    table, first = table.first(MAX_ROWS), pairs[0]
    kept = {first["x"]: (first["estimate"], first["adjusted_pvalue"])}

    def test(given: Given, rest: Side, name: str) -> Verdict:
        return given.test(given.rest(table.of([name])), rest, alpha / len(others))

    while (others := [one["x"] for one in pairs if one["x"] not in kept]) and len(kept) < limit:
        given = table.conditioned(list(kept), [target])
        rest = given.rest(table.of([target]))
        verdicts = executor().map(functools.partial(test, given, rest), others, "Columns in order")
        clear = [(one.strength, at) for at, one in enumerate(verdicts) if one.pvalue * len(others) <= alpha]
        if not clear:
            break
        name, pvalue = others[at := max(clear)[1]], verdicts[at].pvalue * len(others)
        sides = given.crossed(given.rest(table.of([name]))), rest
        scored = score_sides(sides, table.units, proportion, table.seed, given.neighbours)
        kept[name] = honest_information(scored, NOTHING, 0.0, proportion)[0], pvalue
    sides_of = {name: column_side(margin) for name, margin in table.margins.items()}
    return [
        {"column": name, "adds": adds, "adjusted_pvalue": pvalue}
        | {"near_copies": [other for other in others if explained(sides_of[other], sides_of[name]) >= NEAR_COPY]}
        for name, (adds, pvalue) in kept.items()
    ]


def explanations(table: Shuffled, pairs: Sequence[Pair]) -> dict[Pair, list[str]]:
    """For those of the dependent `pairs`, strongest first, that are independent given other columns: those columns.

    As in the PC algorithm, larger and larger sets of a pair's remaining neighbours are given.
    """
    table, names = table.first(LINK_ROWS), list(table.margins)
    rank = {ends: at for at, pair in enumerate(pairs) for ends in (pair, pair[::-1])}
    sides = {name: column_side(margin) for name, margin in table.margins.items()}
    graph, found = igraph.Graph(len(names)), {}
    graph.vs["name"] = names
    graph.add_edges(pairs)

    def between(pair: Pair, among: Sequence[str]) -> list[str]:
        """The columns that go with both, the closest first."""
        both = [one for one in among if all((one, end) in rank for end in pair)]
        return sorted(both, key=lambda one: max(rank[one, end] for end in pair))

    def candidates(pair: Pair, size: int) -> list[tuple[str, ...]]:
        if not size:  # most pairs are explained by one column that is closer to each of them
            return [(one,) for one in between(pair, names)[:2] if max(rank[one, end] for end in pair) < rank[pair]]
        # A near copy of an end leaves too little of it to test.
        near = [
            [
                one
                for one in between(pair, [names[at] for at in graph.neighbors(end)])
                if all(explained(sides[own], sides[one]) < NEAR_COPY for own in pair)
            ]
            for end in pair
        ]
        if size > NEAREST:
            return [tuple(sorted(every))] if len(every := {*near[0][:size], *near[1][:size]}) > 1 else []
        return [tuple(sorted(some)) for own in near for some in itertools.combinations(own[:NEAREST], size)]

    tried: set[tuple[Pair, tuple[str, ...]]] = set()
    for size in range(NEAREST + 2):
        tasks = {(pair, some) for pair in pairs if pair not in found for some in candidates(pair, size)} - tried
        tried |= tasks
        pvalues = _given_each(table, sorted(tasks))
        for pair, some in sorted(tasks, key=lambda task: (-rank[task[0]], -pvalues[task], task)):
            if pair not in found and pvalues[pair, some] > LINK_LEVEL:
                graph.delete_edges([pair])
                found[pair] = list(some)
                if np.isinf(graph.distances(*pair)[0][0]):  # dependent columns are joined by some path
                    graph.add_edges([pair])
                    del found[pair]
    return found


def _given_each(
    table: Shuffled, tasks: Sequence[tuple[Pair, tuple[str, ...]]]
) -> dict[tuple[Pair, tuple[str, ...]], float]:
    """Each pair's p-value given some columns, on the rows that have both values. Pairs share what is fitted."""
    shared, holed = defaultdict(list), {name for name, one in table.margins.items() if one.gaps().any()}
    for pair, some in tasks:
        shared[some, tuple(name for name in pair if name in holed)].append(pair)

    def test(key: tuple[tuple[str, ...], tuple[str, ...]]) -> list[float]:
        own = table.complete(key[1])
        if len(own.rows) < MIN_ROWS or own.units.shortage():
            return [0.0] * len(shared[key])
        given = own.conditioned(key[0], shared[key][0] if len(key[0]) > NEAREST else ())
        rests = {name: given.rest(own.of([name])) for name in set(itertools.chain(*shared[key]))}
        return [given.test(rests[x], rests[y], LINK_LEVEL).pvalue for x, y in shared[key]]

    found = executor().map(test, list(shared), "Direct links")
    return {
        (pair, key[0]): p
        for key, own in zip(shared, found, strict=True)
        for pair, p in zip(shared[key], own, strict=True)
    }

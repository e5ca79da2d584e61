"""Which dependences remain once other columns are given: the order of a target's columns, and the direct links."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import igraph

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

UNTESTED = -1.0  # in place of a p-value
CARRIED = 0.5  # the share of a pair's estimate that must be able to flow along other links

Pair = tuple[str, str]
Task = tuple[Pair, tuple[str, ...]]  # with the given columns


def in_order(
    table: Shuffled, pairs: Sequence[Record], on_rows: Collection[Pair], limit: int, alpha: float, proportion: float
) -> list[Record]:
    """Forward selection from the first of the `pairs`, while a column adds beyond chance, by Bonferroni's bound."""
    if (first := pairs[0])["adjusted_pvalue"] > alpha:
        return []
    table, target, kept = table.first(MAX_ROWS), first["y"], {first["x"]: (first["estimate"], first["adjusted_pvalue"])}
    fits: dict[bool, tuple[Given, Side]] = {}  # by whether single rows are independent

    def test(name: str) -> Verdict:
        given, rest = fits[(name, target) in on_rows]
        return given.test(given.rest(table.of([name])), rest, alpha / len(others))

    while (others := [one["x"] for one in pairs if one["x"] not in kept]) and len(kept) < limit:
        for are_rows in {(name, target) in on_rows for name in others}:
            given = table.as_rows(are_rows).conditioned(list(kept), [target])
            fits[are_rows] = given, given.rest(table.of([target]))
        verdicts = executor().map(test, others, "Columns in order")
        if not (clear := [(one.strength, at) for at, one in enumerate(verdicts) if one.pvalue * len(others) <= alpha]):
            break
        name, pvalue = others[at := max(clear)[1]], verdicts[at].pvalue * len(others)
        given, rest = fits[are_rows := (name, target) in on_rows]
        sides = given.crossed(given.rest(table.of([name]))), rest
        scored = score_sides(sides, table.as_rows(are_rows).units, proportion, table.seed, given.neighbours)
        kept[name] = honest_information(scored, NOTHING, 0.0, proportion)[0], pvalue
    sides_of = {name: column_side(margin) for name, margin in table.margins.items()}
    return [
        {"column": name, "adds": adds, "adjusted_pvalue": pvalue}
        | {"near_copies": [other for other in others if explained(sides_of[other], sides_of[name]) >= NEAR_COPY]}
        for name, (adds, pvalue) in kept.items()
    ]


def explanations(
    table: Shuffled, pairs: Mapping[Pair, float], on_rows: Collection[Pair]
) -> tuple[dict[Pair, list[str]], int]:
    """For those of the dependent `pairs` that are independent given other columns: those columns.

    The pairs come strongest first, with their estimates. As in the PC algorithm, larger and larger sets of a pair's
    remaining neighbours are given. It also returns how many of the other pairs met a test that couldn't be made.
    """
    table, names = table.first(LINK_ROWS), list(table.margins)
    rank = {ends: at for at, pair in enumerate(pairs) for ends in (pair, pair[::-1])}
    sides = {name: column_side(margin) for name, margin in table.margins.items()}
    graph, found = igraph.Graph(len(names), vertex_attrs={"name": names}), {}
    graph.add_edges(list(pairs), {"estimate": [one + 1e-6 for one in pairs.values()]})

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

    pvalues: dict[Task, float] = {}
    for size in range(NEAREST + 2):
        tasks = {(pair, some) for pair in pairs if pair not in found for some in candidates(pair, size)} - set(pvalues)
        pvalues |= _given_each(table, sorted(tasks), on_rows)
        for pair, some in sorted(tasks, key=lambda task: (-rank[task[0]], -pvalues[task], task)):
            if pair not in found and pvalues[pair, some] > LINK_LEVEL:
                # A weak test explains anything away. But the links that remain must be able to carry the dependence.
                flow = graph.maxflow_value(*(names.index(end) for end in pair), "estimate")
                if flow - pairs[pair] > CARRIED * pairs[pair] + 1.5e-6:
                    graph.delete_edges([pair])
                    found[pair] = list(some)
    return found, len({pair for (pair, _), pvalue in pvalues.items() if pvalue == UNTESTED} - set(found))


def _given_each(table: Shuffled, tasks: Sequence[Task], on_rows: Collection[Pair]) -> dict[Task, float]:
    """Each pair's p-value given some columns, on the rows that have both values. Pairs share what is fitted."""
    shared, holed = defaultdict(list), {name for name, one in table.margins.items() if one.gaps().any()}
    for pair, some in tasks:
        shared[some, tuple(name for name in pair if name in holed), pair in on_rows].append(pair)

    def test(key: tuple[tuple[str, ...], tuple[str, ...], bool]) -> dict[Task, float]:
        some, own = key[0], table.as_rows(key[2]).complete(key[1])
        if len(own.rows) < MIN_ROWS or own.units.shortage():
            return {(pair, some): UNTESTED for pair in shared[key]}
        given = own.conditioned(some, shared[key][0] if len(some) > NEAREST else ())
        rests = {name: given.rest(own.of([name])) for name in set(itertools.chain(*shared[key]))}
        verdicts = {(pair, some): given.test(rests[pair[0]], rests[pair[1]], LINK_LEVEL) for pair in shared[key]}
        return {task: UNTESTED if one.is_in_doubt else one.pvalue for task, one in verdicts.items()}

    return {task: pvalue for own in executor().map(test, list(shared), "Direct links") for task, pvalue in own.items()}

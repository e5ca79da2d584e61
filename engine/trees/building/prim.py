"""Prim's algorithm, for point sets so small that any search would cost more than measuring every pair."""

import numpy as np

from crossedge.trees.building.boruvka import Edges, precedes
from crossedge.trees.compiled import U, kernel
from crossedge.trees.lanes import WIDTH, aligned, bits, least, load, lowest_bit, spread, store, where
from crossedge.trees.points import Points, penalty


def prim(points: Points) -> Edges:
    count, dimension = len(points.rows), points.data.shape[1]
    memory = aligned((dimension + 3) * -(-count // WIDTH) * WIDTH).reshape(dimension + 3, -1)
    edges = Edges.blank(count - 1)
    _prim(points, memory[:-2], memory[-2:].view(np.int64), edges)
    return edges


@kernel
def _prim(points: Points, values: np.ndarray, links: np.ndarray, edges: Edges) -> None:
    """Each column stands for a point outside the tree.

    `values` holds its coordinates and its squared distance to the tree; `links` holds its
    number and that of the tree's point at that distance.
    """
    data, rows, penalties = points
    numbers = data.shape[1] - len(penalties)
    dimension, stride, outside = data.shape[1], values.shape[1], len(rows) - 1
    for column in range(stride):
        links[0, column] = links[1, column] = column
        for axis in range(dimension):
            values[axis, column] = data[rows[column], axis] if column < outside else np.inf
        values[dimension, column] = np.inf
    latest = outside
    while outside:
        nearest, row = spread(np.inf), U(rows[latest])
        for column in range(0, outside, WIDTH):
            total = spread(0.0)
            for axis in range(numbers):
                gap = load(values, axis * stride + column) - data[row, axis]
                total = total + gap * gap
            for axis in range(numbers, dimension):
                is_same = load(values, axis * stride + column) == data[row, axis]
                total = total + penalty(penalties, axis - numbers, is_same)
            held, anchor = load(values, dimension * stride + column), load(links, stride + column)
            wins = (total < held) | ((total == held) & (spread(latest) < anchor))
            held = where(wins, total, held)
            store(values, dimension * stride + column, held)
            store(links, stride + column, where(wins, spread(latest), anchor))
            nearest = where(held < nearest, held, nearest)
        shortest, chosen = least(nearest), -1
        for column in range(0, outside, WIDTH):
            tied = bits(load(values, dimension * stride + column) == shortest)
            while tied:
                at = column + lowest_bit(tied)
                tied &= tied - 1
                if chosen < 0 or precedes(links[0, at], links[1, at], links[0, chosen], links[1, chosen]):
                    chosen = at
        outside -= 1
        latest = links[0, chosen]
        edges.first[outside], edges.second[outside], edges.squares[outside] = latest, links[1, chosen], shortest
        links[0, chosen], links[1, chosen] = links[0, outside], links[1, outside]
        for axis in range(dimension + 1):
            values[axis, chosen], values[axis, outside] = values[axis, outside], np.inf

"""Finishing a tree of which some edges are already certain."""

import numpy as np

from crossedge.trees.building.boruvka import Edges, boruvka
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.searching.search import Eligibility, Neighbours, Search


def pieces_of(edges: Edges, present: np.ndarray) -> np.ndarray:
    """Number from 0 the pieces that edges make of the places that are present. Others go with the place before."""
    label = np.arange(len(present), dtype=np.int32)
    _label(edges, present, label)
    return label


def connect(search: Search, pieces: np.ndarray, lists: Neighbours) -> Edges:
    """The edges that join the pieces."""
    return boruvka(search.laid_out, search.order, lists, Eligibility.others(0)._replace(component=pieces), search.query)


@inlined
def join(parent: np.ndarray, a: int, b: int) -> bool:
    """Union-find, with each parent before its children. Returns whether the two were apart."""
    first, second = U(a), U(b)
    while parent[first] != first:
        parent[first] = first = U(parent[U(parent[first])])
    while parent[second] != second:
        parent[second] = second = U(parent[U(parent[second])])
    parent[max(first, second)] = min(first, second)
    return bool(first != second)


@kernel
def _label(edges: Edges, present: np.ndarray, label: np.ndarray) -> None:
    for at in range(len(edges.first)):
        join(label, edges.first[at], edges.second[at])
    count = 0
    for place in range(len(label)):
        if not present[place]:
            label[place] = label[place - 1] if place else 0
        elif label[place] == place:
            label[place] = count
            count += 1
        else:
            label[place] = label[label[place]]

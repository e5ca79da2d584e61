import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from oracle import KINDS, awkward, kruskal, pairs
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist, squareform

import crossedge
from crossedge.analyses.rowtree import RowTree
from crossedge.runtime import Threads, using_threads
from crossedge.trees import bytes as byte_products
from crossedge.trees.building.choice import cheaper
from crossedge.trees.building.lattice import short_edges
from crossedge.trees.building.merge import build_in_groups
from crossedge.trees.building.prim import prim
from crossedge.trees.exact import tree_of, update_or_build
from crossedge.trees.points import distinct
from crossedge.trees.searching import products
from crossedge.trees.searching.kdsearch import nearest_rows
from crossedge.trees.searching.products import Bounds
from crossedge.trees.tree import Coded, Tree, positions


@settings(max_examples=300)
@given(
    st.sampled_from(KINDS),
    st.integers(1, 150),
    st.sampled_from([1, 2, 3, 5, 9, 40]),
    st.sampled_from([1, 1, 3]),
    st.integers(0, 99),
)
def test_every_algorithm_equals_brute_force(kind, rows, columns, k, seed):
    points = awkward(kind, rows, columns, np.random.default_rng(seed))
    expected = kruskal(points, k)
    for algorithm in "auto", "kd", "blas":
        found = crossedge.emst(points, k=k, algorithm=algorithm)
        assert pairs(found.edges) == expected and len(found.edges) == len(expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [2, 24])
def test_searches_threads_and_groups_agree_on_larger_input(kind, columns, rng):
    points = awkward(kind, 4000, columns, rng)
    one = crossedge.emst(points, algorithm="kd", threads=1)
    for other in crossedge.emst(points, algorithm="blas", threads=2), crossedge.emst(points, threads=3):
        assert np.array_equal(one.edges, other.edges) and np.array_equal(one.lengths, other.lengths)
    assert np.array_equal(*(crossedge.emst(points[:2000], k=4, algorithm=name).edges for name in ("kd", "blas")))
    unique, point = distinct(points)
    if len(unique.rows) > 100:
        assert np.array_equal(one.edges, RowTree(Tree.of(point, [build_in_groups(unique, Threads())])).edges)


def with_categories(numbers, levels, rng):
    """Some levels are far commoner than others."""
    ends = np.cumsum([numbers.shape[1] + len(levels), *levels])
    codes = [
        first + (count * rng.random(len(numbers)) ** 2).astype(int) for first, count in zip(ends, levels, strict=False)
    ]
    return Coded(np.column_stack([numbers, *codes]), len(levels), 2.0, np.arange(1, ends[-1] + 1))


LEVELS = [2], [7], [3, 40], [25, 90, 2], [2, 3, 4, 2, 3]


@settings(max_examples=150)
@given(
    st.sampled_from(KINDS),
    st.integers(1, 200),
    st.sampled_from([1, 3, 20]),
    st.sampled_from(LEVELS),
    st.sampled_from([1, 3]),
    st.integers(0, 99),
)
def test_trees_with_categories_equal_brute_force(kind, rows, columns, levels, k, seed):
    rng = np.random.default_rng(seed)
    coded = with_categories(awkward(kind, rows, columns, rng), levels, rng)
    expected = kruskal(coded.matrix, k, len(levels))
    for algorithm in "auto", "kd", "blas":
        edges = RowTree(tree_of(coded, k, algorithm)).edges
        assert pairs(edges) == expected and len(edges) == len(expected)


@pytest.mark.parametrize("kind", ["normal", "grid", "equal", "cauchy"])
@pytest.mark.parametrize("levels", [*LEVELS[1:], [2000]])
def test_larger_trees_with_categories_agree_however_they_are_made(kind, levels, rng):
    coded = with_categories(awkward(kind, 5000, 3, rng), levels, rng)
    unique, point = distinct(coded)
    expected = RowTree(tree_of(coded, algorithm="prim")).edges
    trees = [tree_of(coded, algorithm="kd"), update_or_build(coded, update_or_build(coded[:4700], None)).tree]
    trees += [Tree.of(point, [build_in_groups(unique, Threads())])] if len(unique.rows) > 100 else []
    assert all(np.array_equal(RowTree(one).edges, expected) for one in trees)
    thinned = update_or_build(coded[300:], update_or_build(coded, None)).tree
    assert np.array_equal(RowTree(thinned).edges, RowTree(tree_of(coded[300:], algorithm="prim")).edges)
    assert np.array_equal(*(RowTree(tree_of(coded[:1500], 4, name)).edges for name in ("kd", "blas")))


needs_bytes = pytest.mark.skipif(not byte_products.AVAILABLE, reason="this processor has no products of bytes")


@needs_bytes
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "equal"])
@pytest.mark.parametrize("columns", [41, 64, 300])
def test_bounds_from_bytes_hold_and_are_close(kind, columns, rng):
    """The binary points have every byte at an extreme, which is where sums would overflow."""
    points = distinct(awkward(kind, 400, columns, rng))[0].subset(np.arange(64))
    bounds, matrix = Bounds.of(points), points.data[points.rows].astype(float)
    bounds.prepare(10**9, bounds.take(np.zeros(448, int)))
    exact, nothing = squareform(pdist(matrix, "sqeuclidean")) * bounds.unit, np.full(64, -np.inf, np.float32)
    for row in range(64):
        one, first = slice(row, row + 1), np.zeros(1, int)
        # With each pair's own distance as its limit, every pair must pass.
        tile = bounds.tile(one, bounds, first, nothing[:1], exact[row].astype(np.float32))
        assert tile.near[0, 0] == -1 and (tile.bounds[0] <= exact[row]).all()
        short = exact[row] - 0.1 * (bounds.vectors[row, -2] + bounds.vectors[:, -2])
        assert kind == "cauchy" or not bounds.tile(one, bounds, first, nothing[:1], short.astype(np.float32)).near[0, 0]


@needs_bytes
@pytest.mark.parametrize("kind", ["normal", "binary", "blobs", "cauchy", "offset"])
def test_bytes_change_no_tree(kind, monkeypatch, rng):
    points = awkward(kind, 2600, 70, rng)
    expected = crossedge.emst(points, k=2, algorithm="kd").edges, crossedge.emst(points, algorithm="kd").edges
    monkeypatch.setattr(products, "MIN_PAIRS", 0)
    monkeypatch.setattr(products, "MIN_QUERIES", 0)
    assert np.array_equal(crossedge.emst(points, k=2, algorithm="blas").edges, expected[0])
    base = update_or_build(np.vstack([points[:2400], points[:100] * 1.5]), None)
    assert np.array_equal(RowTree(update_or_build(points, base).tree).edges, expected[1])


def test_length_equals_scipys_and_output_is_canonical(rng):
    points = rng.normal(size=(1500, 12))
    found = crossedge.emst(points)
    assert found.total_length == pytest.approx(minimum_spanning_tree(squareform(pdist(points))).sum(), rel=1e-12)
    assert (found.edges[:, 0] < found.edges[:, 1]).all() and (np.diff(found.lengths) >= 0).all()
    assert found.lengths == pytest.approx(np.linalg.norm(points[found.edges[:, 0]] - points[found.edges[:, 1]], axis=1))


def test_distinct_points_equal_numpys_across_chunks(rng):
    matrix = rng.integers(-20, 20, (200_000, 3)) * np.array([-0.0, 1e-3, 1.0]) + [0, 1e9, 0]
    matrix[::2, 0] = rng.integers(3, size=100_000)
    points, point = distinct(matrix)
    expected = np.unique(matrix + 0.0, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(points.rows, expected[1]) and np.array_equal(point, expected[2])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "equal"])
@pytest.mark.parametrize("columns", [3, 7, 200])
def test_updates_equal_fresh_builds(kind, columns, rng):
    pool = awkward(kind, 1500, columns, rng)
    held = rng.random(len(pool)) < 0.7
    grown, works = update_or_build(pool[held], None, layers=1 + (columns == 7)), set()
    for remove, add in (0.02, 0), (0, 0.1), (0.05, 0.1), (0.15, 0), (0, 0.01), (0.01, 0):
        held = np.where(held, rng.random(len(pool)) > remove, rng.random(len(pool)) < add)
        grown = update_or_build(pool[held], grown)
        works.add(grown.work)
        assert np.array_equal(RowTree(grown.tree.layers(1)).edges, crossedge.emst(pool[held]).edges)
    assert "updated" in works


@pytest.mark.parametrize("kind", ["normal", "grid", "blobs", "cauchy", "single"])
@pytest.mark.parametrize(("columns", "threads"), [(2, 1), (2, 3), (6, 2), (60, 3)])
@pytest.mark.parametrize("keep", [True, False])
def test_batches_from_anywhere_join_on_any_number_of_threads(kind, columns, threads, keep, rng):
    """The batches are like the rest, crowded in one spot, and far away; then a slab leaves as others come."""
    pool = awkward(kind, 7000, columns, rng)
    pool[6000:6300] /= 1024
    pool[6300:6600] += 500
    grown = update_or_build(pool[:5700], None, keep=keep)
    for points in pool[:6000], pool[:6300], pool[:6600], pool[pool[:, 0].argsort()[400:]]:
        with using_threads(threads):
            grown = update_or_build(points, grown)
        assert np.array_equal(RowTree(grown.tree).edges, crossedge.emst(points).edges)
        assert grown.work == "updated" or kind == "grid"


def test_an_update_leaves_its_base_as_it_was(rng):
    pool = rng.normal(size=(3000, 5))
    base = update_or_build(pool[:2500], None)
    for points in pool[:2800], pool[200:2500], pool[100:3000]:
        assert np.array_equal(RowTree(update_or_build(points, base).tree).edges, crossedge.emst(points).edges)


def test_a_large_batch_in_few_columns_is_built(rng):
    pool = rng.normal(size=(60_000, 2))
    base = update_or_build(pool[:50_000], None)
    assert [update_or_build(pool[:rows], base).work for rows in (53_000, 60_000)] == ["updated", "built"]


def test_a_sliding_window_keeps_its_slots_few(rng):
    pool, grown, works = rng.normal(size=(2000, 6)), None, []
    for start in range(0, 1500, 50):
        grown = update_or_build(pool[start : start + 500], grown)
        works.append(grown.work)
        assert len(grown.cache.lists.lower_bounds) <= 1000
        assert np.array_equal(RowTree(grown.tree).edges, crossedge.emst(pool[start : start + 500]).edges)
    assert works.count("built") == 3


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "equal"])
def test_trees_of_many_blocks_equal_prims(kind, rng):
    points, point = distinct(awkward(kind, 36_000, 3, rng))
    expected = RowTree(Tree.of(point, [prim(points)])).edges
    assert np.array_equal(crossedge.emst(points.data, algorithm="kd", threads=3).edges, expected)


@pytest.mark.parametrize("kind", ["normal", "grid", "repeats"])
def test_nearest_rows_equal_brute_force(kind, rng):
    rows = awkward(kind, 700, 8, rng)
    expected = np.argsort(cdist(rows[500:], rows[:500], "sqeuclidean"), axis=1, kind="stable")[:, :25]
    assert np.array_equal(nearest_rows(rows[:500], rows[500:], 25), expected)


def test_sparse_ids_are_found():
    assert positions(np.array([10**12, -5, 7]), np.array([7, 8, 10**12, 10**13])).tolist() == [2, -1, 0, -1]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([[0, np.nan], [1, 2]], "missing or infinite"),
        ([[np.inf], [1]], "infinite"),
        ([[1e200], [0]], "units"),
        (np.empty((0, 2)), "no points"),
        ([["a"], ["b"]], "numbers"),
    ],
)
def test_bad_points_are_refused(points, cause):
    with pytest.raises(crossedge.InputError, match=cause):
        crossedge.emst(points)


def _length(seed):
    return crossedge.emst(np.random.default_rng(seed).normal(size=(5000, 40 if seed % 2 else 3))).total_length


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_are_safe():
    expected = [_length(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_length, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(_length, range(4)).get(120) == expected


def test_oversized_jobs_are_refused_with_an_estimate(monkeypatch, rng):
    from crossedge.trees import limits

    monkeypatch.setattr(limits, "free_memory", lambda: 1e6)
    with pytest.raises(crossedge.LimitError):
        crossedge.represent(np.zeros((600_000, 1)), np.arange(600_000) % 2)
    points = rng.normal(size=(600_000, 1))
    with pytest.raises(crossedge.LimitError, match=r"0\.1 GB.*`sample`"):
        crossedge.emst(points)
    assert len(crossedge.emst(points, force=True).edges) == 599_999
    with pytest.raises(crossedge.LimitError, match=r"hours.*`force=True`"):
        limits.check_time(1e7, "A tree")


@pytest.mark.parametrize(
    ("side", "columns"), [(4000, 1), (60, 2), (14, 3), (4, 6), (2, 12), (130, 2), (33, 3), (3, 11), (2, 17)]
)
def test_crowded_lattices_equal_the_general_search(side, columns, rng):
    points = rng.integers(-3, side - 3, (9000, columns)).astype(float)
    points[:40] += rng.integers(2, size=(40, columns)) * (columns < 6) * 5
    assert short_edges(distinct(points)[0])
    found = crossedge.emst(points)
    assert np.array_equal(found.edges, crossedge.emst(points, algorithm="kd").edges)
    assert np.array_equal(np.lexsort((*found.edges.T[::-1], found.lengths)), np.arange(8999))
    points[1, 0] += 0.5
    assert not short_edges(distinct(points)[0])


@pytest.mark.parametrize(
    ("dimension", "columns", "search"), [(3, 3, "kd"), (64, 64, "blas"), (2, 16, "kd"), (24, 24, "blas"), (2, 64, "kd")]
)
def test_the_search_suits_the_intrinsic_dimension(dimension, columns, search, rng):
    points = rng.normal(size=(30_000, dimension)) @ np.linalg.qr(rng.normal(size=(columns, dimension)))[0].T
    assert cheaper(distinct(points)[0]) == search


def test_products_are_not_chosen_where_float32_cannot_tell_neighbours_apart(rng):
    points = rng.normal(size=(10_000, 32))
    assert cheaper(distinct(points)[0]) == "blas"
    assert cheaper(distinct(points + 1e5 * rng.integers(3, size=(10_000, 1)))[0]) == "kd"

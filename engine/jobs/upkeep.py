"""Checking the stored trees against their data, and reclaiming space."""

import json

import numpy as np

from crossedge.errors import CrossedgeError, InputError, option
from crossedge.jobs.job import selecting
from crossedge.jobs.stored_table import table_of
from crossedge.jobs.stored_tree import StoredTree, tree_over
from crossedge.jobs.tree_store import state_of
from crossedge.options import Common, Record
from crossedge.prepare import FeatureChooser, RowReader, make_plan, prepare
from crossedge.storage.catalogue import datasets, records, trees
from crossedge.storage.schema import ResultRecord, SpaceRecord, TreeRecord
from crossedge.storage.store import Store
from crossedge.trees.tree import Tree, positions


def compact(store: Store) -> Record:
    with store.read():
        before = store.path.stat().st_size
    with store.write() as session:
        superseded = trees.superseded(session)
        trees.drop(session, superseded)
        records.drop_loose_steps(session)
    store.rewrite()
    return {"trees_dropped": len(superseded), "bytes_before": before, "bytes_after": store.path.stat().st_size}


def check(store: Store, repair: bool) -> Record:
    store.forget()
    with store.read() as session:
        stored, catalogue, tables = session.find(TreeRecord), datasets.catalogue(session), session.table_names()
    names = {one.dataset_id: one.name for one in catalogue.values() if one.table_name.casefold() in tables}
    gone = {"tree_id": None, "problem": "its table is gone", "repair": "drop the dataset, and import it again"}
    problems: list[Record] = [{"dataset": name} | gone for name in catalogue if name not in names.values()]
    fix = "dropped; the next question rebuilds it" if repair else f"run `check` with {option('repair', True)}"
    rebuilt, bad = 0, []
    for one in (one for one in stored if {one.dataset_id, one.other_id or one.dataset_id} <= names.keys()):
        sides = [names[at] for at in (one.dataset_id, one.other_id) if at]
        problem, compared = _examine(store, one.tree_id, sides)
        rebuilt += compared
        if problem:
            bad.append(one)
            problems.append({"dataset": sides[0], "tree_id": one.tree_id, "problem": problem, "repair": fix})
    if repair and bad:
        with store.write() as session:
            for one in bad:
                session.delete(ResultRecord, tree_id=one.tree_id)
            trees.drop(session, bad)
    is_sound = len(problems) == (len(bad) if repair else 0)
    return {"ok": is_sound, "trees": len(stored), "compared_with_data": rebuilt, "problems": problems}


def _examine(store: Store, tree_id: int, names: list[str]) -> tuple[str | None, bool]:
    """What is wrong with a tree, and whether it could be compared with a fresh build.

    A tree of an older version of the data can't be compared, but it must still span the rows that it lists.
    """
    from crossedge.trees.building.boruvka import Edges
    from crossedge.trees.building.pieces import pieces_of
    from crossedge.trees.digests import row_digests
    from crossedge.trees.exact import tree_of

    with store.read() as session:
        if not (found := session.find(TreeRecord, tree_id=tree_id)):  # another process has dropped it
            return None, False
        stored = StoredTree.read(session, record := found[0])
        space = json.loads(session.find(SpaceRecord, space_id=record.space_id)[0].definition)
    edges, digests = stored.parts[0], stored.parts[1]["digest"]
    try:
        tree = stored.updatable.tree
    except CrossedgeError, IndexError, ValueError:
        return "its edges don't match its rows", False
    first = tree.layers(1)
    ends = Edges(first.first, first.second, first.squares)
    if first.point.max() + 1 != first.points or pieces_of(ends, np.ones(first.points, np.bool_)).any():
        return "its edges form no spanning tree", False
    if not np.isclose(tree.total_length, record.total_length, rtol=1e-12, atol=0):
        return "its lengths don't add up to its total", False
    if record.settings:
        return None, False
    scope = json.loads(record.scope or "{}")
    (sample, seed), labels = scope.get("sample", (None, 0)), scope.get("having", [])
    try:
        with selecting(store, names, scope.get("where"), labels) as selections:
            table, options = table_of(selections), Common(representation=space, sample=sample, seed=seed)
            rows = RowReader(table, make_plan(FeatureChooser(table), options, labels, min_rows=2))
            features, state = (
                rows.features(),
                state_of(selections, [*space["features"], *labels], rows.plan.spec.missing),
            )
        data = prepare(rows, features)
    except InputError:  # its columns or its filter no longer apply
        return None, False
    at = positions(stored.ids, data.ids)
    if len(at) != record.rows or at.min() < 0 or (digests[at] != row_digests(data.coded)).any():
        return ("it is not the tree of its data", True) if state == record.state else (None, False)
    ours, fresh = tree_over(record, edges, data.ids), tree_of(data.coded, record.layers)
    return (None if np.array_equal(_canonical(ours), _canonical(fresh)) else "it is not the tree of its data"), True


def _canonical(tree: Tree) -> np.ndarray:
    low, high, squares = tree.row_edges()
    return np.column_stack([low, high, squares, tree.row_layers()])[np.argsort(low.astype(np.int64) << 32 | high)]

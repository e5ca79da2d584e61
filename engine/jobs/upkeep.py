"""Checking the stored trees against their data, and reclaiming space."""

import json
from typing import Any

import numpy as np

from crossedge.analyses.sample import Sample
from crossedge.errors import CrossedgeError, InputError
from crossedge.jobs import kept
from crossedge.jobs.runner import Job
from crossedge.jobs.stored import StoredTable
from crossedge.storage import datasets, records, schema, trees
from crossedge.storage.store import Store
from crossedge.trees.tree import Tree

REPAIR = "run `crossedge check --repair`"


def compact(store: Store) -> dict[str, Any]:
    with store.read():
        before = store.path.stat().st_size
    with store.write() as session:
        doomed = trees.superseded(session)
        trees.drop(session, doomed)
        records.drop_loose_steps(session)
    store.rewrite()
    return {"trees_dropped": len(doomed), "bytes_before": before, "bytes_after": store.path.stat().st_size}


def check(store: Store, repair: bool) -> dict[str, Any]:
    store.forget()
    with store.read() as session:
        stored, catalogue, tables = session.find(schema.trees), datasets.catalogue(session), session.table_names()
        spaces = {one.space_id: json.loads(one.definition) for one in session.find(schema.spaces)}
        sealed = (
            one
            for one in catalogue.values()
            if datasets.is_sealed(session, one) and one.table_name.casefold() in tables
        )
        hidden = [one for one in sealed if not datasets.matches_checksum(session, one)]
    names = {one.dataset_id: one.name for one in catalogue.values() if one.table_name.casefold() in tables}
    problems: list[dict[str, Any]] = [
        {
            "dataset": name,
            "tree_id": None,
            "problem": "its table is gone",
            "repair": "drop the dataset, and import it again",
        }
        for name in catalogue
        if name not in names.values()
    ]
    fix = "taken as a new version" if repair else REPAIR
    edited = "its table was edited, and the file's time stamp restored"
    problems += [{"dataset": one.name, "tree_id": None, "problem": edited, "repair": fix} for one in hidden]
    for one in hidden if repair else ():
        with store.write() as session:
            session.update(schema.datasets, one.dataset_id, seal=None)
            datasets.adopt_edits(session, one.name)
    rebuilt, bad = 0, []
    for record in (one for one in stored if {one.dataset_id, one.other_id or one.dataset_id} <= names.keys()):
        problem, compared = _examine(
            store, record, [names[one] for one in (record.dataset_id, record.other_id) if one], spaces[record.space_id]
        )
        rebuilt += compared
        if problem:
            bad.append(record)
            fix = "dropped; the next question rebuilds it" if repair else REPAIR
            problems.append(
                {"dataset": names[record.dataset_id], "tree_id": record.tree_id, "problem": problem, "repair": fix}
            )
    if repair and bad:
        with store.write() as session:
            for record in bad:
                session.delete(schema.results, tree_id=record.tree_id)
            trees.drop(session, [record.tree_id for record in bad])
    return {
        "ok": len(problems) == len(bad + hidden) * repair,
        "trees": len(stored),
        "compared_with_data": rebuilt,
        "problems": problems,
    }


def _examine(store: Store, record: Any, names: list[str], space: dict[str, Any]) -> tuple[str | None, bool]:
    """What is wrong with a tree, and whether it could be compared with a fresh build.

    A tree that is behind its data can't be; it must still span the rows that it lists.
    """
    from crossedge.trees.boruvka import Edges
    from crossedge.trees.grow import tree_of
    from crossedge.trees.pieces import pieces_of

    scope = json.loads(record.scope or "{}")
    sample, seed = scope.get("sample", (None, 0))
    with store.read() as session:
        if not (current := session.find(schema.trees, tree_id=record.tree_id)):
            return None, False
        base = kept.read(session, record := current[0])
    ids, edges = base.parts[kept.MEMBERS]["row_id"], base.parts[kept.EDGES]
    try:
        tree = base.grown.tree
    except (CrossedgeError, IndexError, ValueError):
        return "its edges don't match its rows", False
    first = tree.layers(1)
    ends = Edges(first.first, first.second, first.squares)
    if first.point.max() + 1 != first.points or pieces_of(ends, np.ones(first.points, np.bool_)).any():
        return "its edges form no spanning tree", False
    if not np.isclose(tree.total_length, record.total_length, rtol=1e-12, atol=0):
        return "its lengths don't add up to its total", False
    if record.family:
        return None, False
    try:
        with Job(store, "tree", names, {"where": scope.get("where"), "sample": sample, "seed": seed}) as job:
            table = StoredTable(job)
            if job.selection.fingerprint([*space["features"], *scope.get("having", [])]) != record.state:
                return None, False
            rows = Sample(table, {"representation": space}, scope.get("having", []), least=2)
    except InputError:  # its columns or its filter no longer apply
        return None, False
    same = np.array_equal(np.sort(ids), np.sort(rows.ids)) and np.array_equal(
        _canonical(kept.tree_over(record, edges, rows.ids)[0]), _canonical(tree_of(rows.points, record.layers))
    )
    return (None if same else "it is not the tree of its data"), True


def _canonical(tree: Tree) -> np.ndarray:
    low, high, squares = tree.row_edges()
    return np.column_stack([low, high, squares, tree.row_layers()])[np.argsort(low.astype(np.int64) << 32 | high)]

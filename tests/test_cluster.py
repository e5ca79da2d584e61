import os
import signal
import threading

import numpy as np
import pytest
from oracle import awkward

import crossedge
from crossedge import distributed as cluster_module
from crossedge.runtime import progress, setting

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as running:
        yield running


def test_a_cluster_gives_the_local_answers(cluster, db, rng, monkeypatch):
    address, points = cluster.scheduler_address, awkward("grid", 6000, 7, rng)
    assert np.array_equal(crossedge.emst(points, scheduler=address).edges, crossedge.emst(points).edges)
    table = {"a": points[:600, 0], "b": points[:600, 1] + rng.normal(size=600), "y": points[:600, 1] > 0}
    table["c"] = rng.choice(list("uvwxyz"), 600)
    here, there = db.add("here", table), db.add("there", table)
    sent, send = [], cluster_module.Cluster.map
    monkeypatch.setattr(cluster_module.Cluster, "map", lambda *given: sent.append(given) or send(*given))
    for name, options in (
        ("mi", {"x": "a", "y": "b", "permutations": 3}),
        ("mi", {"x": "a", "y": "y", "given": "b", "permutations": 2}),
        ("dependence", {"direct": True}),
        ("dependence", {"target": "y"}),
        ("changes", {"every": 150}),
        ("bayes", {"label": "y", "features": "a,c"}),
        ("represent", {"label": "y", "family": "subset", "name": "s"}),
    ):
        sent.clear()
        assert there.ask(name, scheduler=address, **options) == here.ask(name, **options)
        assert sent, f"{name} sent nothing to the workers"
    assert len(db.sql("FROM replicates WHERE dataset = 'there'")) == 3


def test_a_killed_worker_changes_nothing(cluster, rng):
    points, killed = rng.normal(size=(24_000, 40)), threading.Event()

    def kill(*_):
        if not killed.is_set():
            killed.set()
            os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)

    with setting(progress, kill):
        found = crossedge.emst(points, scheduler=cluster.scheduler_address)
    assert killed.is_set() and np.array_equal(found.edges, crossedge.emst(points).edges)


def test_the_death_of_every_worker_is_told(rng, monkeypatch, caplog):
    monkeypatch.setattr(cluster_module, "WORKER_TIMEOUT", 0.5)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as doomed:
        for job in (
            lambda: crossedge.dependence(rng.normal(size=(300, 12)), scheduler=doomed.scheduler_address),
            lambda: crossedge.emst(rng.normal(size=(24_000, 40)), scheduler=doomed.scheduler_address),
        ):
            doomed.scale(1)
            doomed.wait_for_workers(1)
            with (
                setting(progress, lambda *_: doomed.scale(0)),
                pytest.raises(crossedge.CrossedgeError, match=r"died|dying"),
            ):
                job()
    assert "no worker left" in caplog.text


def test_an_unreachable_scheduler_is_named(monkeypatch):
    import socket

    monkeypatch.setattr(cluster_module, "TIMEOUT", 0.3)
    with socket.socket() as unused:  # bound, so that it is ours, but not listening
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(crossedge.CrossedgeError, match="No Dask scheduler answers"):
            crossedge.emst(np.eye(3), scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")

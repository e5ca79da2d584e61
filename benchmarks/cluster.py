"""The CPU time of one tree on a two-worker cluster, and the constants of the cost model."""

import logging

import psutil
from common import header, row, timed
from distributed import LocalCluster
from shapes import cloud

import crossedge
from crossedge.trees.building.merge import plane_order


def cpu(function):
    """The CPU seconds of this process and its children."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    before = sum(sum(one.cpu_times()[:2]) for one in processes)
    function()
    return sum(sum(one.cpu_times()[:2]) for one in processes) - before


def two_workers():
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=logging.ERROR
    )


if __name__ == "__main__":
    header("rows × columns", "local (CPU s)", "two workers (CPU s)", "ratio")
    for rows in 100_000, 250_000:
        points = cloud("gaussian", rows, 128)
        crossedge.emst(points[:9000])
        local = cpu(lambda: crossedge.emst(points))
        with two_workers() as cluster:
            crossedge.emst(points[:50_000], scheduler=cluster.scheduler_address)
            spread = cpu(lambda: crossedge.emst(points, scheduler=cluster.scheduler_address))
            with cluster.get_client() as client:
                sending = timed(lambda: client.scatter([points], hash=False, direct=True))[0] / points.nbytes
        row(f"{rows:,} × 128", local, spread, spread / local)
    pair, q = local / (rows**2 / 2), plane_order(100, 10**7 * 128 * 8)
    computing, moving = pair * 1e14 / 2 * (1 + 1 / q) / 100, sending * (q + 1) * 10**7 * 128 * 8
    header("constant", "measured")
    row("a pair of points, at 128 columns", f"{pair * 1e9:.2f} ns of one core")
    row("a byte sent, on loopback", f"{sending * 1e9:.2f} ns")
    header("projection for 10M × 128 on 100 one-core workers", "q", "computing (min)", "sending (min)")
    row("not measured", q, round(computing / 60), round(moving / 60))

"""The CPU time of one tree on a two-worker cluster, and the constants of the cost model."""

import logging

import psutil
from common import header, row, timed
from distributed import LocalCluster
from shapes import cloud

import crossedge
from crossedge.trees.merge import plane_order


def cpu(function):
    """The CPU seconds of this process and its children, and the elapsed ones."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    before = sum(sum(one.cpu_times()[:2]) for one in processes)
    elapsed = timed(function)[0]
    return sum(sum(one.cpu_times()[:2]) for one in processes) - before, elapsed


if __name__ == "__main__":
    rows, columns = 100_000, 128
    points = cloud("gaussian", rows, columns)
    crossedge.emst(points[:9000])
    local = cpu(lambda: crossedge.emst(points))
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=logging.ERROR
    ) as cluster:
        crossedge.emst(points[:30_000], scheduler=cluster.scheduler_address)
        spread = cpu(lambda: crossedge.emst(points, scheduler=cluster.scheduler_address))
        with cluster.get_client() as client:
            sending = timed(lambda: client.submit(len, points.tobytes(), key="bytes").result())[0] / points.nbytes
    header(f"{rows:,} × {columns}", "CPU seconds", "elapsed seconds")
    row("local", *local)
    row("two workers", f"{spread[0]:.3g} ({spread[0] / local[0]:.2f}×)", spread[1])
    pair, q = local[0] / (rows**2 / 2), plane_order(100, 10**7 * 128 * 8)
    computing, moving = pair * 1e14 / 2 * (1 + 1 / q) / 100, sending * (q + 1) * 10**7 * 128 * 8
    print(
        f"\n{pair * 1e9:.2f} ns a pair, {sending * 1e9:.2f} ns a byte sent."
        " Projection for 10M × 128 on 100 one-core workers:"
    )
    print(f"q = {q}, {computing / 60:.0f} minutes of computing and {moving / 60:.0f} of sending.")

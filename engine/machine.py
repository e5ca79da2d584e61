"""The cores and the memory that this process may use. In a container they are fewer than its host has."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# A memory controller's files in cgroups v2 and v1: the limit, the use, and the cached files that can be dropped.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, since the limit of any applies."""
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (CGROUPS / (controller if controllers else "") / one for one in (own, *own.parents))


@functools.cache
def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _groups("cpu"):
        for files in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):
            with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if quota > 0:
                    count = min(count, math.ceil(quota / period))
    return count


def free_memory() -> float:
    """Bytes that this process can still take, under the machine's memory, its container's, and its address space."""
    import psutil

    free = psutil.virtual_memory().available
    for folder in _groups("memory"):
        for limit, use, cached in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):
                left = int((folder / limit).read_text())
                with contextlib.suppress(OSError):
                    left -= int((folder / use).read_text())
                    left += int(dict(map(str.split, (folder / "memory.stat").read_text().splitlines())).get(cached, 0))
                free = min(free, left)
    if sys.platform == "linux":
        process = psutil.Process()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, address_space - process.memory_info().vms)
    return float(free)

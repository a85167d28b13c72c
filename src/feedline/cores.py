"""How many threads this process can keep busy."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores it may run on, but no more than a container's CPU quota pays for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((_CGROUP / file).read_text() for file in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores

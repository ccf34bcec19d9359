"""How much memory this process can still take."""

import sys
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Return the free bytes of the machine, or what a container's or the process's limit leaves if that is less."""
    used = psutil.Process().memory_info()
    free_bytes = [psutil.virtual_memory().available]
    for file in (CGROUP / "memory.max", CGROUP / "memory/memory.limit_in_bytes"):
        if file.is_file() and (limit := file.read_text().strip()).isdigit():
            free_bytes.append(int(limit) - used.rss)
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free_bytes.append(cap - used.vms)
    return max(0, min(free_bytes))

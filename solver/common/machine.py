"""The cores and memory that this process may use, which a container or a scheduler may limit."""

import os
import platform
from pathlib import Path

import psutil

_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup v2 and v1


def count_available_cores() -> int:
    """Return the number of cores, within the process's affinity mask and cgroup quota."""
    import loky  # slow to import, and not needed when the number of threads is specified

    return loky.cpu_count()


def get_memory_limits(root: Path = Path("/")) -> dict[str, int]:
    """Return the memory limits, in bytes, of the host and of each cgroup that holds this process.

    Processes that share a limit get the same key for it. `root` is the file system's root.
    """
    host = platform.node()
    limits = {host: psutil.virtual_memory().total}
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _LIMIT_FILES:
            cgroup = Path(path.lstrip("/"))
            for directory in cgroup, *cgroup.parents:
                file = root / "sys/fs/cgroup" / controller / directory / _LIMIT_FILES[controller]
                if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                    limits[f"{host}:{file}"] = int(limit)
    return limits

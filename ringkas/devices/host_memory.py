"""How much of the host's memory a process may use, and glibc's allocator. It imports no JAX."""

import ctypes
import mmap
import os
import platform
import resource
from collections.abc import Iterator
from pathlib import Path

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def host_memory() -> int:
    """Returns the machine's memory in bytes, or the limit of its container or `ulimit` if less."""
    return min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *_cgroup_limits(), *_ulimits()])


def tune_allocator() -> None:
    """Makes glibc keep freed memory. Call it before JAX uses a device.

    Each step allocates and frees gigabytes, and the kernel would clear every page again.
    """
    if (libc := _glibc()) and "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(_M_ARENA_MAX, 1)
        # Where address space is limited, unused pages count against the limit.
        if not _ulimits() and _read(_PROC / "sys/vm/overcommit_memory") != "2":
            libc.mallopt(_M_MMAP_MAX, 0)
            libc.mallopt(_M_TRIM_THRESHOLD, -1)


def release_free_memory() -> None:
    """Returns freed pages to the kernel, which glibc would otherwise keep."""
    if libc := _glibc():
        libc.malloc_trim(ctypes.c_size_t(0))


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _ulimits() -> list[int]:
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def _cgroup_limits() -> Iterator[int]:
    """Yields the limits of this process's cgroup and its ancestors, in version 1 or 2."""
    for line in _read(_PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if (limit := _read(_CGROUPS / controllers / folder / name)).isdigit():
                yield int(limit)


def _read(path: Path) -> str:
    return path.read_text().strip() if os.access(path, os.R_OK) else ""

"""How much of the host's memory a process may use, and glibc's allocator. It imports no JAX."""

import ctypes
import mmap
import os
import platform
import resource
import time
from collections.abc import Iterator
from pathlib import Path

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
_LARGE_BLOCK = 2**28  # Bytes. A second copy of a smaller one does not matter.
_LOOKS, _SECONDS_BETWEEN_LOOKS = 100, 0.005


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


class ScratchBlock:
    """Keeps a job to one copy of the block that XLA allocates and frees in every step.

    If anything small takes a part of the freed block, the next one goes elsewhere, and the tuned
    allocator keeps both. A job that needs 8 GB then grows until the kernel kills it.
    """

    def __init__(self) -> None:
        self._address = 0

    def make_room(self, size: int) -> None:
        """Returns free pages to the kernel, unless `size` bytes would go where the last did."""
        if size < _LARGE_BLOCK or not (libc := _glibc()):
            return
        for _ in range(_LOOKS):
            address = libc.malloc(ctypes.c_size_t(size + 128)) or 0  # Room to align it.
            libc.free(ctypes.c_void_p(address))
            if abs(address - self._address) < _LARGE_BLOCK // 8:
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)  # XLA frees it just after a step's results are in.
        release_free_memory()
        self._address = address


def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    return libc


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

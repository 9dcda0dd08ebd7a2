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
_HOLE = 2**28  # Bytes. A step's scratch block is larger, or else too small to matter.


def host_memory() -> int:
    """Returns the machine's memory in bytes, or the limit of its container or `ulimit` if less."""
    return min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *_cgroup_limits(), *_ulimits()])


def tune_allocator() -> None:
    """Makes glibc keep freed memory. Call it before JAX uses a device.

    Each step allocates and frees gigabytes, and the kernel would clear every page again.
    """
    if (libc := _glibc()) and "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(_M_ARENA_MAX, 1)
        # Where address space is limited, reserved or unused pages count against the limit.
        if not _ulimits() and _read(_PROC / "sys/vm/overcommit_memory") != "2":
            libc.mallopt(_M_MMAP_MAX, 0)
            libc.mallopt(_M_TRIM_THRESHOLD, -1)
            _reserve_heap(libc)


def release_free_memory() -> None:
    """Returns freed pages to the kernel, which glibc would otherwise keep."""
    if libc := _glibc():
        libc.malloc_trim(ctypes.c_size_t(0))


class _ScratchBlock:
    """Tracks where XLA's scratch block lies in the heap, so that a CPU job holds only one.

    An aligned block leaves a few bytes in use behind it, so a larger one has to go elsewhere.
    """

    _address = 0

    def make_room(self, size: int) -> None:
        """Returns free pages to the kernel, unless a block of `size` would reuse the last one's."""
        if size < _HOLE or not (libc := _glibc()):
            return
        for _ in range(20):
            address = libc.malloc(ctypes.c_size_t(size + 128)) or 0
            libc.free(ctypes.c_void_p(address))
            if abs(address - self._address) < 2**24:
                return
            time.sleep(0.002)  # XLA frees a step's block a moment after its results are ready.
        release_free_memory()
        self._address = address


SCRATCH_BLOCK = _ScratchBlock()


def _reserve_heap(libc: ctypes.CDLL) -> None:
    """Grows the heap without touching it, and asks for huge pages on all of it.

    Its lower half is left as holes too small for a step's scratch block. Everything else fills
    those first, and so never splits the place that the next step will want again.
    """
    half = host_memory() // 3
    sizes = [*[_HOLE] * (half // _HOLE), half, _HOLE]  # The last keeps the heap from shrinking.
    blocks = [libc.malloc(ctypes.c_size_t(size)) for size in sizes]
    for start, size in zip(blocks, sizes, strict=True):
        if start:
            libc.realloc(ctypes.c_void_p(start), ctypes.c_size_t(16))  # What stays is a fence.
            page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
            libc.madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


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

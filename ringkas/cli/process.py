"""Settings for a whole process that runs a network. A command may make them; a library may not."""

import ctypes
import logging
import mmap
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_HOLE = 2**28


def tune_process() -> None:
    """Call it before JAX or TensorFlow is imported. What the environment sets is left alone."""
    quiet_libraries()
    tune_allocator()
    # By default JAX keeps no program that compiles within a second; a prediction has several.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

    import jax
    from loky import cpu_count

    from ringkas.tasks.cache_folder import cache_folder

    if not jax.config.values["jax_compilation_cache_dir"]:
        # XLA divides a program among the cores that it sees, but JAX's cache key ignores them.
        folder = cache_folder(f"compiled/cores-{cpu_count()}")
        jax.config.update("jax_compilation_cache_dir", str(folder))


def quiet_libraries() -> None:
    """Importing JAX sets a louder level, which child processes would inherit."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Unused here, and it prints a banner.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    logging.getLogger("absl").setLevel(logging.ERROR)


def tune_allocator() -> None:
    """Each step allocates and frees gigabytes. Left to itself, glibc returns them to the kernel,
    which then clears every page again.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_ARENA_MAX, 1)
        _lay_out_heap(libc)


def _lay_out_heap(libc: ctypes.CDLL) -> None:
    """Grows the heap now, untouched and so at no cost, to ask for huge pages on all of it.

    Its lower half is left as holes too small for a step's scratch memory. Everything else fills
    those first, and so never splits the place that the next step will want again.
    """
    libc.malloc.restype = ctypes.c_void_p
    half = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 3
    sizes = [*[_HOLE] * (half // _HOLE), half, _HOLE]  # The last keeps the heap from shrinking.
    blocks = [libc.malloc(ctypes.c_size_t(size)) for size in sizes]
    for start, size in zip(blocks, sizes, strict=True):
        if start:
            libc.realloc(ctypes.c_void_p(start), ctypes.c_size_t(16))  # What stays is a fence.
            page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
            libc.madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)

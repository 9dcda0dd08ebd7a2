"""Keeps a CPU job's memory to one step's scratch block.

The commands tell glibc to keep what is freed, so that each step reuses the last one's pages. But an
aligned block leaves a few bytes in use behind it, and a larger one then has to go elsewhere.
"""

import ctypes
import platform
import time

_LEAST = 2**28  # A smaller block is not worth the care.
_NEAR = 2**24
_ALIGNMENT = 128
_LOOKS, _PAUSE = 20, 0.002


class Scratch:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._place = 0

    def make_room(self, size: int) -> None:
        """If a block of this size would not lie where the last did, gives those pages back."""
        if not self._libc or size < _LEAST:
            return
        self._libc.malloc.restype = ctypes.c_void_p
        for _ in range(_LOOKS):
            place = self._libc.malloc(ctypes.c_size_t(size + _ALIGNMENT)) or 0
            self._libc.free(ctypes.c_void_p(place))
            if abs(place - self._place) < _NEAR:
                return
            time.sleep(_PAUSE)  # XLA frees a step's block a moment after its results are ready.
        self._libc.malloc_trim(ctypes.c_size_t(0))
        self._place = place

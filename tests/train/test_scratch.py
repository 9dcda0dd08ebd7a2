import platform
import subprocess
import sys

import pytest

# Allocates as XLA does: one aligned block a step, here each a little larger than the last.
STEPS = """
import ctypes, re, sys
from ringkas.cli.process import tune_allocator
from ringkas.train.scratch import Scratch

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

tune_allocator()
libc, scratch, block, before = ctypes.CDLL(None), Scratch(), ctypes.c_void_p(), peak()
for size in range(300 * 2**20, 380 * 2**20, 20 * 2**20):
    if sys.argv[1] == "careful":
        scratch.make_room(size)
    assert libc.posix_memalign(ctypes.byref(block), 64, size) == 0
    ctypes.memset(block, 1, size)
    libc.free(block)
print((peak() - before) / size)
"""


def peak_in_blocks(way):
    return float(subprocess.check_output([sys.executable, "-c", STEPS, way]))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It concerns glibc's allocator.")
def test_steps_of_growing_size_hold_the_memory_of_one():
    if peak_in_blocks("careless") < 1.5:
        pytest.skip("This allocator reuses the block by itself.")
    assert peak_in_blocks("careful") < 1.2

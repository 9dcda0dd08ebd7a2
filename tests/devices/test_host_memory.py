import os
import platform
import subprocess
import sys

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.devices import host_memory, memory
from ringkas.devices.partitioning import make_mesh
from tests.commands import refusal

# Prints how much of a freed block the process still holds, and then after `release_free_memory`.
FREED = """
import re, resource, sys
from ringkas.devices.host_memory import host_memory, release_free_memory, tune_allocator

def resident():
    return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

if limit := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    assert host_memory() <= limit
tune_allocator()
size, before = 2**26, resident()
block = b"x" * size
del block
held = resident()
release_free_memory()
print(round((held - before) / size), round((resident() - before) / size))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It concerns glibc's allocator.")
@pytest.mark.parametrize(("limit", "blocks"), [(0, "1 0"), (2**30, "0 0")])
def test_freed_memory_is_kept_until_released_unless_address_space_is_limited(limit, blocks):
    environment = {k: v for k, v in os.environ.items() if k != "MALLOC_ARENA_MAX"}
    command = [sys.executable, "-c", FREED, str(limit)]
    assert subprocess.check_output(command, env=environment, text=True).strip() == blocks


# Prints how many blocks a process holds after steps between which the freed one is split.
SPLIT = """
import ctypes, re, sys
from ringkas.devices.host_memory import ScratchBlock, tune_allocator

def resident():
    return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

libc, size, scratch = ctypes.CDLL(None), 2**28, ScratchBlock()
libc.malloc.restype = ctypes.c_void_p
tune_allocator()
before = resident()
for step in range(2):
    if sys.argv[1] == "guarded":
        scratch.make_room(size)
    block = libc.malloc(size)
    ctypes.memset(block, 1, size)
    libc.malloc(size // 4)  # It stays behind the block.
    libc.free(ctypes.c_void_p(block))
    libc.malloc(size // 4)  # It takes a part of the block's place.
print(round((resident() - before) / size))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It concerns glibc's allocator.")
@pytest.mark.parametrize(("kind", "blocks"), [("unguarded", "2"), ("guarded", "1")])
def test_a_job_holds_one_scratch_block_though_its_place_is_taken(kind, blocks):
    environment = {k: v for k, v in os.environ.items() if k != "MALLOC_ARENA_MAX"}
    command = [sys.executable, "-c", SPLIT, kind]
    assert subprocess.check_output(command, env=environment, text=True).strip() == blocks


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/job", {"pod/memory.max": "123456789", "pod/job/memory.max": "max"}),
        ("0::/", {"memory.max": "123456789"}),
        ("4:memory:/docker/1\n3:cpu,cpuacct:/", {"memory/memory.limit_in_bytes": "123456789"}),
    ],
    ids=["an ancestor's", "a container's", "version 1"],
)
def test_a_containers_limit_is_the_hosts_memory(monkeypatch, tmp_path, groups, files):
    for name, text in {"self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(host_memory, "_PROC", tmp_path)
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)
    assert host_memory.host_memory() == 123456789


@pytest.mark.parametrize(("spare", "subject"), [(-1000, "the model"), (1000, "the search")])
def test_predict_is_refused_with_advice_that_names_its_own_flags(
    learned, monkeypatch, spare, subject
):
    run, corpus = learned
    weights = memory.bytes_per_device(RunFolder(run).restore_params(200, make_mesh()))
    monkeypatch.setattr(memory, "host_memory", lambda: weights + spare)
    message = refusal("predict", run, corpus / "test.jsonl", "--dtype=float32", "--batch-size=2")
    assert f"{subject} needs" in message
    assert "--batch-size" in message and "Hardware." not in message

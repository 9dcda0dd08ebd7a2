"""Runs a command in a forked process that meets a fault, and records what a folder holds."""

import hashlib
import itertools
import multiprocessing
import os
import re
import resource
import signal
import sys
from typing import NamedTuple

from ringkas.cli.main import main
from tests.forks import start_forked
from tests.runs import stored_arrays

_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.chmod", "os.chown"}


class Fault(NamedTuple):
    """`signal` comes just before change number `at` to the file system, counted from 0.

    SIGXFSZ kills in the middle of the write that takes a file past `at` bytes, in native code too.
    With no signal, that write fails as on a full disk.
    """

    signal: int | None
    at: int


class Outcome(NamedTuple):
    status: int
    said: str
    changes: int


def run_forked(arguments, folder, fault=None, **variables):
    """Runs a command in `folder`. Returns when it and every process that it started have ended."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    words = list(map(str, arguments))
    process = start_forked(_command, words, str(folder), fault, writer, variables)
    writer.close()
    said = b""
    try:
        while reader.poll(300) and (more := os.read(reader.fileno(), 2**16)):
            said += more
        assert reader.poll(0), "a process is still running"
    except BaseException:
        process.kill()
        raise
    process.join()
    return Outcome(process.exitcode, said.decode().replace("\0", ""), said.count(b"\0"))


def _command(arguments, folder, fault, output, variables):
    os.environ.update(variables)
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    sys.dont_write_bytecode = True
    changes = itertools.count()

    def before_change(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if event in _CHANGES or writes:
            if os.path.isabs(path := str(details[0])) and not path.startswith(folder):
                return
            os.write(2, b"\0")
            if fault and fault.signal not in (None, signal.SIGXFSZ) and next(changes) == fault.at:
                os.kill(os.getpid(), fault.signal)

    sys.addaudithook(before_change)
    if fault and fault.signal in (None, signal.SIGXFSZ):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fault.signal else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (fault.at, fault.at))
    sys.exit(main(arguments))


def snapshot(folder, written_in=None):
    """The mode and a hash of each visible file, without the path that it was written in.

    Logs that grow are left out.
    """
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if re.search(r"(^|/)\.|checkpoint_\d+[./]|tfevents|/metrics\.jsonl|\.crawl", name):
            continue
        if re.fullmatch(r"checkpoint_\d+", path.name):  # Its files have random names.
            data = b"".join(array.tobytes() for array in stored_arrays(path).values())
        elif path.is_file():
            data = path.read_bytes().replace(os.fsencode(written_in or folder), b"")
        else:
            continue
        if name.endswith("-metrics.jsonl"):  # Each evaluation adds a line.
            data = b"".join(sorted(set(data.splitlines(keepends=True))))
        found[name] = oct(path.stat().st_mode), hashlib.sha256(data).hexdigest()[:8]
    return found


def leftovers(folder):
    return [*folder.rglob("*.partial"), *folder.rglob("*.whole"), *folder.rglob("*tmp*")]

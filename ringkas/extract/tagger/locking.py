"""Makes the processes that write one tagger's folder take turns."""

import contextlib
import fcntl
import logging
import os
from collections.abc import Iterator

from etils import epath

from ringkas.errors import naming_file
from ringkas.files import absolute, is_remote

_logger = logging.getLogger(__name__)


@contextlib.contextmanager
def locked(folder: epath.PathLike) -> Iterator[None]:
    """Waits for the folder's lock, and holds it. A bucket or a missing folder has none.

    The lock is a file's, since saving swaps the folder itself. A killed holder releases it.
    """
    if is_remote(folder) or not absolute(folder).is_dir():
        yield
        return
    path = absolute(folder) / ".lock"
    with contextlib.ExitStack() as stack:
        with naming_file(folder, instead_of=path):
            while not _acquire(path, stack):
                stack.close()
        stack.callback(path.unlink, missing_ok=True)
        yield


def _acquire(path: epath.Path, stack: contextlib.ExitStack) -> bool:
    """Locks the file until `stack` closes. Returns False if its last holder has removed it."""
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)  # NFS locks only for a writer.
    except PermissionError:  # Another user made it.
        descriptor = os.open(path, os.O_CREAT | os.O_RDONLY, 0o666)
    stack.callback(os.close, descriptor)
    with contextlib.suppress(OSError):  # Not every file system has locks.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _logger.info("Waiting for another process that writes %s.", path.parent)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False

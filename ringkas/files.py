"""Paths that may lie in a bucket, atomic writes, and format versions."""

import contextlib
import fcntl
import hashlib
import io
import itertools
import logging
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from typing import IO, Any

from etils import epath

from ringkas.errors import UserError, naming_file
from ringkas.signals import uninterrupted

_STAGED = re.compile(r"\.(.*)\.[0-9a-f]{8}\.partial", re.DOTALL)
_COMMITTED = re.compile(r"\..*\.[0-9a-f]{8}\.whole", re.DOTALL)
_LONGEST_STEM = 50  # Characters. With four bytes for each, a staged name is still legal.
_logger = logging.getLogger(__name__)


class Incomplete(UserError):
    """Ends an `atomic_file` block early, and keeps what was written under another name."""


def is_remote(path: epath.PathLike) -> bool:
    """Whether `path` lies in a bucket, which has no locks and cannot rename a folder atomically."""
    return "://" in os.fspath(path)


def absolute(path: epath.PathLike) -> epath.Path:
    """Returns `path` as an absolute path, with `~` expanded. A bucket's path already is one."""
    if not is_remote(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    try:
        return epath.Path(path)
    except KeyError:
        raise UserError(f"{path} is neither a local path nor in a gs:// bucket.") from None


@contextlib.contextmanager
def open_binary(path: epath.PathLike) -> Iterator[IO[bytes]]:
    """Opens a file for reading. Unlike `epath`'s, the stream is a standard one in a bucket too."""
    stream: Any
    with epath.Path(path).open("rb") as stream:
        if is_remote(path):
            stream = io.BufferedReader(_BucketStream(stream, epath.Path(path).stat().length), 2**16)
        yield stream


def file_digest(path: epath.PathLike) -> bytes:
    """Returns the SHA-256 of a file's content."""
    stream: Any
    with open_binary(path) as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def refuse_inputs(outputs: Iterable[epath.PathLike], inputs: Iterable[epath.PathLike]) -> None:
    """Refuses to replace any of `inputs`, whatever link or other name leads to it."""
    existing = {_identity(path): path for path in map(absolute, outputs) if path.exists()}
    existing.pop(None, None)
    for file in inputs if existing else ():
        if output := existing.get(_identity(file)):
            raise UserError(f"The output {output} is also an input. Write somewhere else.")


@contextlib.contextmanager
def atomic_file(path: epath.PathLike) -> Iterator[IO[Any]]:
    """Opens a binary file that replaces `path` only when the block ends without an error.

    It takes the permissions of the file that it replaces.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A rename would replace a pipe or /dev/null.
            yield device
        return
    target = _resolved(path)
    with _staging(target, is_folder=False, private=target.exists()) as staged:
        try:
            with staged.open("wb") as stream:
                yield stream
        except Incomplete as error:
            kept = _incomplete_name(target)
            _replace(staged, kept, like=target)
            raise UserError(f"{error} What was finished is in {kept}.") from None
        _replace(staged, target, like=target)


def write_text(path: epath.PathLike, text: str) -> None:
    """Writes UTF-8 text atomically: a reader finds the old content or the new."""
    with atomic_file(path) as stream:
        stream.write(text.encode())


@contextlib.contextmanager
def atomic_folder(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields an empty folder whose files move to `path` when the block ends without an error.

    In an existing folder each replaces its namesake and takes its permissions, and other files
    stay. There one rename commits them all, and then they move into place one by one. If a kill
    interrupts that, `finish_write` moves the rest, so whoever reads such a folder calls it first.
    """
    target = _resolved(path)
    is_new = not target.exists() and not is_remote(target)
    place = target if is_new else target / "files"
    _move_committed(target)
    with _staging(place, is_folder=True, private=not is_new, shown=target) as staged:
        yield staged
        if is_remote(target):  # A bucket cannot rename a folder in one step.
            _move_files(staged, target)
            return
        _remove_abandoned(target)
        _move_committed(target)  # Left for later, they would replace these newer files.
        for file in staged.iterdir():
            _settle(file, like=target / file.name)
        sync(staged)
        if not target.exists():  # Another writer may have made it meanwhile.
            staged.rename(target)
            sync(target.parent)
            return
        with contextlib.suppress(OSError):  # For `read_committed`. Each file has its own mode.
            os.chmod(staged, 0o755)
        with uninterrupted():
            committed = staged.rename(target / staged.with_suffix(".whole").name)
            sync(target)
            _move_files(committed, target)


def finish_write(folder: epath.PathLike) -> None:
    """Moves into place the files that an `atomic_folder` block has committed, if any are left."""
    try:
        _move_committed(epath.Path(folder))
    except OSError as error:  # A folder that is read-only must still open.
        notice = "Cannot finish the last write to %s (%s), so some files may be old or missing."
        _logger.warning(notice, folder, error.strerror)


def read_committed(file: epath.Path) -> bytes:
    """Returns the content that `atomic_folder` last gave a file, even if it is not yet in place."""
    for committed in _committed_in(file.parent):
        with contextlib.suppress(FileNotFoundError):
            return (committed / file.name).read_bytes()
    return file.read_bytes()


def listing(folder: epath.Path) -> list[epath.Path]:
    """Returns what a folder holds, without the hidden files of unfinished writes."""
    finish_write(folder)
    names = (path.name for path in folder.iterdir())
    kept = (name for name in names if not (_STAGED.fullmatch(name) or _COMMITTED.fullmatch(name)))
    return sorted(folder / name for name in kept)


def are_copies(files: Iterable[epath.Path], folder: epath.Path) -> bool:
    """Whether each of `files` has the same content as its namesake in `folder`."""
    pairs = ((file, folder / file.name) for file in files)
    return all(b.exists() and not a.is_dir() and file_digest(a) == file_digest(b) for a, b in pairs)


def sync(path: epath.PathLike) -> None:
    """Waits until a local file, or a folder's list of names, would survive a power cut."""
    if is_remote(path):
        return
    # Not every folder can be opened or synced. A file's error may be a write that failed late.
    ignored = [OSError] if os.path.isdir(path) else []
    with contextlib.suppress(*ignored), _descriptor(path) as number:
        os.fsync(number)


def check_format_version(subject: object, found: int, newest: int) -> None:
    """Refuses stored data that a later release wrote. `subject` is its file or folder."""
    if found > newest:
        raise UserError(
            f"{subject} has format version {found}, and this release reads up to {newest}. "
            "Upgrade ringkas."
        )


def _resolved(path: epath.PathLike) -> epath.Path:
    """Returns the absolute path, past a link, so that the link is written through."""
    target = absolute(path)
    return epath.Path(os.path.realpath(target)) if os.path.islink(target) else target


def _identity(path: epath.PathLike) -> object:
    """Returns a value that all the names of a file share. A pipe or a device has None."""
    if is_remote(path):
        return os.fspath(path)
    return (os.stat(path).st_dev, os.stat(path).st_ino) if os.path.isfile(path) else None


def _incomplete_name(target: epath.Path) -> epath.Path:
    """Returns an unused name such as `out.incomplete.jsonl` or `out.incomplete-2.jsonl`."""
    stem = re.sub(r"(?i)(?<=.)(\.\w+)?(\.gz)?$", "", target.name, count=1)
    suffix = target.name.removeprefix(stem)
    marks = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (target.parent / f"{stem}.incomplete{mark}{suffix}" for mark in marks)
    return next(path for path in paths if not path.exists())


@contextlib.contextmanager
def _staging(
    target: epath.Path, *, is_folder: bool, private: bool, shown: epath.Path | None = None
) -> Iterator[epath.Path]:
    """Yields a hidden file or folder beside `target`, and removes it afterwards.

    It is locked while in use. So one that is not locked was left by a killed process, and goes.
    """
    staged = target.parent / f".{target.name[:_LONGEST_STEM]}.{uuid.uuid4().hex[:8]}.partial"
    with naming_file(shown or target, instead_of=staged), contextlib.ExitStack() as stack:
        target.parent.mkdir(parents=True, exist_ok=True)
        stack.callback(_remove, staged)
        if not is_remote(target):
            _remove_abandoned(target)
            while True:  # Another writer may take it for abandoned before it is locked.
                if is_folder:
                    os.mkdir(staged, 0o700 if private else 0o777)
                else:
                    os.close(os.open(staged, os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666))
                with contextlib.suppress(FileNotFoundError):
                    _lock(stack.enter_context(_descriptor(staged, not is_folder)), wait=True)
                if staged.exists():
                    break
        elif is_folder:
            staged.mkdir()
        yield staged


def _remove_abandoned(target: epath.Path) -> None:
    folder, stem = target.parent, target.name[:_LONGEST_STEM]
    with contextlib.suppress(PermissionError):  # A drop box can be written but not listed.
        for name in os.listdir(folder):
            if (found := _STAGED.fullmatch(name)) and found[1] == stem:
                path = folder / name
                with contextlib.suppress(OSError), _descriptor(path, not path.is_dir()) as number:
                    if _lock(number, wait=False):
                        _remove(path)


@uninterrupted()
def _remove(path: epath.Path) -> None:
    if path.is_dir():
        path.rmtree(missing_ok=True)
    elif path.exists():
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def _descriptor(path: epath.PathLike, writable: bool = False) -> Iterator[int]:
    """Opens a file or folder for system calls. NFS locks only a file that is open for writing."""
    number = os.open(path, (os.O_WRONLY if writable else os.O_RDONLY) | os.O_NONBLOCK)
    try:
        yield number
    finally:
        os.close(number)


def _lock(descriptor: int, *, wait: bool) -> bool:
    """Returns False if another holds the lock, or if the file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _replace(staged: epath.Path, target: epath.Path, like: epath.Path) -> None:
    _settle(staged, like)
    staged.replace(target)
    sync(target.parent)


def _committed_in(folder: epath.Path) -> Iterator[epath.Path]:
    """Yields the subfolders of committed files that are still to move into `folder`."""
    try:
        names = os.listdir(folder)
    except OSError:  # It is missing, a drop box, or in a bucket.
        return
    for name in filter(_COMMITTED.fullmatch, names):
        try:
            found = os.lstat(folder / name)  # Through a link, another folder would be emptied.
        except FileNotFoundError:  # Its writer has just finished.
            continue
        # In a folder such as /tmp, other users may add files, but not replace ours.
        is_foreign = os.stat(folder).st_mode & stat.S_ISVTX and found.st_uid != os.geteuid()
        if stat.S_ISDIR(found.st_mode) and not is_foreign:
            yield folder / name


def _move_committed(folder: epath.Path) -> None:
    for committed in _committed_in(folder):
        _move_files(committed, folder)


def _move_files(source: epath.Path, target: epath.Path) -> None:
    """Empties the folder `source` into `target`. Several processes may do so at once."""
    with contextlib.suppress(FileNotFoundError):
        for file in sorted(source.iterdir()):
            with contextlib.suppress(FileNotFoundError):
                file.replace(target / file.name)
    sync(target)
    _remove(source)


def _settle(staged: epath.Path, like: epath.Path) -> None:
    """Syncs `staged`, and gives it the owner, group, mode and ACL of `like`, if that exists."""
    sync(staged)
    if is_remote(staged) or not like.exists():
        return
    earlier = os.stat(like)
    # Only root may give a file away, and some file systems have no permissions.
    for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with contextlib.suppress(OSError):
            os.chown(staged, owner, group)
    with contextlib.suppress(OSError):
        shutil.copystat(like, staged)
        os.utime(staged)
        if os.stat(staged).st_gid != earlier.st_gid:  # Our own group must not gain its rights.
            os.chmod(staged, earlier.st_mode & (0o707 | earlier.st_mode << 3 & 0o070))


class _BucketStream(io.RawIOBase):
    """Adapts TensorFlow's `GFile`, which has no `readable` and fails on a seek past the end."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(min(self._position, self._size))
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start of the file")
        self._position = position
        return position

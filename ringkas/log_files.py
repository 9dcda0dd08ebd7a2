"""Logs of JSON lines that only grow, on a disk or in a bucket.

An object cannot be appended to. So in a bucket each addition is an object of its own in
`<log>.parts/`, named after the byte at which it starts. A job joins them when it has finished.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from etils import epath

from ringkas.files import atomic_file, is_remote, write_text

_PARTS = ".parts"


class LogFile:
    """Adds to a log, which has no other writer meanwhile."""

    def __init__(self, path: epath.Path) -> None:
        self._path = path
        self._size: int | None = None

    def append(self, lines: bytes) -> None:
        if not is_remote(self._path):
            with self._path.open("ab") as file:
                file.write(lines)
            return
        if self._size is None:
            self._size = _size(self._path)
        target = _parts_folder(self._path) / f"{self._size:012d}" if self._size else self._path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lines)
        self._size += len(lines)


def read_log(path: epath.Path) -> Iterator[dict[str, Any]]:
    """Yields a log's records, without the lines that a crash has cut short or zeroed."""
    for piece in _pieces(path):
        yield from _records(piece)


def rewind_log(path: epath.Path, step: int) -> None:
    """Drops a log's lines after `step`, which a restarted job will write again."""
    for piece in reversed(_pieces(path)):
        steps = [record["step"] for record in _records(piece)]
        if is_remote(path) and max(steps, default=0) <= step:
            return  # The usual restart uploads nothing.
        if piece == path or min(steps, default=0) <= step:
            _join(path)
            kept = [record for record in _records(path) if record["step"] <= step]
            write_text(path, "".join(json.dumps(record) + "\n" for record in kept))
            return
        piece.unlink()


def join_logs(folder: epath.Path) -> None:
    """Makes each log in a job's output folder one file again."""
    for pattern in (f"*.jsonl{_PARTS}", f"inference_eval/*.jsonl{_PARTS}"):
        for parts in list(folder.glob(pattern)):
            _join(parts.with_suffix(""))


def _join(path: epath.Path) -> None:
    if len(pieces := _pieces(path)) > 1:
        with atomic_file(path) as file:
            for piece in pieces:
                file.write(piece.read_bytes())
    _parts_folder(path).rmtree(missing_ok=True)


def _pieces(path: epath.Path) -> list[epath.Path]:
    """Returns the log and its parts, in order. A killed job may have left parts that it joined."""
    if not path.exists():
        return []
    folder, joined = _parts_folder(path), path.stat().length
    parts = sorted(folder.iterdir()) if folder.exists() else []
    return [path, *(part for part in parts if part.name.isdigit() and int(part.name) >= joined)]


def _size(path: epath.Path) -> int:
    if not (pieces := _pieces(path)):
        return 0
    last = pieces[-1]
    return last.stat().length + (0 if last == path else int(last.name))


def _parts_folder(path: epath.Path) -> epath.Path:
    return path.with_name(path.name + _PARTS)


def _records(piece: epath.Path) -> Iterator[dict[str, Any]]:
    for line in piece.read_bytes().splitlines():
        with contextlib.suppress(ValueError):
            yield json.loads(line)

"""Keeps a stream in a temporary file, for code that reads its input twice."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, Generic, TypeVar

from ringkas.errors import naming_file

T = TypeVar("T")


class Spool(Generic[T]):
    """An append-only list on disk. Its file has no name, so it unpickles only what it pickled."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets = [0]

    def append(self, item: T) -> None:
        self._file.seek(self._offsets[-1])
        with naming_file(f"a temporary file in {tempfile.gettempdir()}"):
            self._offsets.append(self._offsets[-1] + self._file.write(pickle.dumps(item)))
            self._file.flush()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> T:
        self._file.seek(self._offsets[index])
        return pickle.loads(self._file.read(self._offsets[index + 1] - self._offsets[index]))

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))


@contextmanager
def spooled(items: Iterable[T]) -> Iterator[Spool[T]]:
    with tempfile.SpooledTemporaryFile(max_size=1) as file:  # An empty spool needs no file.
        spool: Spool[T] = Spool(file)
        for item in items:
            spool.append(item)
        yield spool


def empty_spool() -> AbstractContextManager[Spool[Any]]:
    return spooled(())

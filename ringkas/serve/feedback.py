"""The file of articles that editors have saved, with the fields that they chose."""

import contextlib
import hashlib
import json
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import filelock
from etils import epath

from ringkas.corpus import Article, check_output
from ringkas.corpus.formats import json_records
from ringkas.corpus.records import to_stored_record
from ringkas.errors import UserError
from ringkas.files import absolute, atomic_file, is_remote, open_binary

_ID_DIGITS = 16


class Feedback:
    """A JSON Lines file. Each save replaces it whole, so no kill or reader meets half a line."""

    def __init__(self, path: epath.PathLike) -> None:
        self._path = absolute(path)
        if self._path.suffix.lower() != ".jsonl":
            raise UserError(f"--feedback takes a .jsonl file, such as feedback.jsonl, not {path}.")
        check_output(self._path)
        for _ in self._stored():  # A wrong file is refused before an editor needs it.
            pass

    def save(self, articles: Sequence[Article]) -> list[str]:
        """Returns the articles' ids once they are on the disk.

        Each replaces any with its id or its text. One with a blank id is named after its text.
        """
        named = [replace(each, id=each.id or _text_id(each.article)) for each in articles]
        records: list[dict[str, Any]] = []
        taken: set[str] = set()
        for record in map(to_stored_record, reversed(named)):  # Of two versions the later wins.
            if taken.isdisjoint(keys := _keys(record)):
                records.insert(0, record)
                taken |= keys
        with self._locked(), atomic_file(self._path) as stream:
            for line, stored in self._stored():
                if taken.isdisjoint(_keys(stored)):
                    stream.write(line + b"\n")
            json_records.write(records, (), stream)
        return [each.id for each in named]

    def _stored(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """Yields each line and its record. The file may be edited or moved between two saves."""
        if not self._path.exists():
            return
        with open_binary(self._path) as stream:
            for number, line in enumerate(stream, 1):
                if not line.strip():
                    continue
                try:
                    record = dict(json.loads(line).items())
                except (ValueError, AttributeError):
                    raise UserError(
                        f"Line {number} of {self._path} is no JSON record. Mend or remove it."
                    ) from None
                yield line.rstrip(), record

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Makes servers that share the file take turns."""
        with contextlib.ExitStack() as stack:
            if not is_remote(self._path):
                folder, name = os.path.split(os.path.realpath(self._path))
                with contextlib.suppress(OSError):  # Not every file system has locks.
                    stack.enter_context(filelock.FileLock(f"{folder}/.{name}.lock", mode=0o666))
            yield


def _keys(record: dict[str, Any]) -> set[str]:
    """Returns the names by which a record is known: its id, and that of its text."""
    keys = {str(record["id"])} if "id" in record else set()
    return keys | {_text_id(str(record["article"]))} if "article" in record else keys


def _text_id(text: str) -> str:
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:_ID_DIGITS]

"""Writes articles as JSON Lines."""

import json
import os
import re
import sys
import uuid
from collections.abc import Iterable
from typing import IO, Any

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.folder import split_files
from ringkas.corpus.records import to_record
from ringkas.errors import UserError

# JSON allows these raw, but terminals obey some, and other readers take some for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def write_articles(articles: Iterable[Article], output: epath.PathLike | None = None) -> int:
    """Streams UTF-8 to a file, or to standard output, and returns the number of articles.

    A file appears only once it is whole, so a failed run leaves an earlier one as it was.
    """
    if output is None or os.fspath(output) == "-":
        sys.stdout.flush()
        return _write(articles, sys.stdout.buffer)
    check_output(output)
    if os.path.exists(output) and not os.path.isfile(output):
        with open(output, "wb") as device:  # A rename would replace a pipe or /dev/null.
            return _write(articles, device)
    path = epath.Path(os.path.realpath(output) if os.path.islink(output) else output)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with partial.open("wb") as stream:
            count = _write(articles, stream)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def check_output(output: epath.PathLike | None, *inputs: epath.PathLike | None) -> None:
    """Refuses an output that is a folder, one of the inputs, or a split of a corpus among them."""
    if output is None or os.fspath(output) == "-" or not (path := epath.Path(output)).exists():
        return
    if path.is_dir():
        raise UserError(
            f"The output {path} is a folder. Name a file, such as {path / 'out.jsonl'}."
        )
    for name in filter(None, inputs):
        source = epath.Path("/dev/stdin" if os.fspath(name) == "-" else name)
        groups = split_files(source).values() if source.is_dir() else [[source]]
        if any(_same_file(path, file) for group in groups for file in group):
            raise UserError(f"The output {path} is also an input. Write to another file.")


def _same_file(one: epath.Path, other: epath.Path) -> bool:
    if os.path.exists(one):
        return os.path.isfile(one) and os.path.exists(other) and os.path.samefile(one, other)
    return one == other  # In a bucket.


def _write(articles: Iterable[Article], stream: IO[Any]) -> int:
    count = 0
    for article in articles:
        line = json.dumps(to_record(article), ensure_ascii=False)
        stream.write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")
        count += 1
    stream.flush()
    return count

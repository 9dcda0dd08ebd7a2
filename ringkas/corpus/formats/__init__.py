"""File formats. Each turns a path into records, each with its place for error messages."""

from collections.abc import Callable

from etils import epath

from ringkas.corpus.formats import json_lines, maked, plain_text
from ringkas.corpus.formats.decoding import Records

FORMATS: dict[str, Callable[[epath.Path], Records]] = {
    ".jsonl": json_lines.read,
    ".ndjson": json_lines.read,
    ".json": json_lines.read,
    ".txt": plain_text.read,
    ".zip": maked.read,
}

"""File formats by suffix. A reader yields records, each with its place for error messages."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import IO, Any

from ringkas.corpus.formats import (
    delimited,
    feeds,
    json_records,
    markdown,
    parquet,
    plain_text,
    xlsx,
)
from ringkas.corpus.formats.streams import Records
from ringkas.corpus.options import Options

Read = Callable[[IO[Any], str, Options], Records]

JSON = (".jsonl", ".jsonlines", ".ndjson", ".json")
FEEDS = (".xml", ".rss", ".atom", ".wxr")
MARKDOWN = (".md", ".markdown")
# The suffix of a file with a body on each line, and that of the file with their summaries.
LINE_PAIRS = {".source": ".target", ".src": ".tgt"}
READERS: dict[str, Read] = {
    **dict.fromkeys(JSON, json_records.read),
    ".csv": delimited.read,
    ".tsv": partial(delimited.read, likeliest="\t"),
    ".parquet": parquet.read,
    ".xlsx": xlsx.read,
    ".txt": plain_text.read,
    **dict.fromkeys(MARKDOWN, markdown.read),
    **dict.fromkeys(FEEDS, feeds.read),
    **dict.fromkeys(LINE_PAIRS, plain_text.read_lines),
}
WRITERS: dict[str, Callable[[Iterable[dict[str, Any]], Sequence[str], IO[Any]], None]] = {
    ".jsonl": json_records.write,
    ".csv": delimited.write,
    ".tsv": partial(delimited.write, delimiter="\t"),
    ".parquet": parquet.write,
}


def name_parts(name: str) -> tuple[str, str, bool]:
    """Returns a file's stem, its format's suffix in lower case, and whether it is gzipped."""
    is_gzipped = name.lower().endswith(".gz")
    stem, dot, suffix = name[: -3 if is_gzipped else None].rpartition(".")
    return (stem, dot + suffix.lower(), is_gzipped) if stem else (dot + suffix, "", is_gzipped)

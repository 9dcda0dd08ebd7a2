"""Finds the files behind a path, the split that each belongs to, and the reader for each."""

import collections
import contextlib
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from etils import epath

from ringkas.corpus.columns import quote_names
from ringkas.corpus.formats import (
    FEEDS,
    JSON,
    LINE_PAIRS,
    MARKDOWN,
    READERS,
    Read,
    feeds,
    maked,
    markdown,
    name_parts,
    plain_text,
)
from ringkas.corpus.formats.streams import Records, gunzip
from ringkas.corpus.options import Options
from ringkas.errors import UserError, unknown_name
from ringkas.files import finish_write, open_binary

SPLITS = ("train", "dev", "test")
# Every accepted name of a split, and the split that it means. The preferred names come first.
SPLIT_NAMES = {s: s for s in SPLITS} | {"validation": "dev", "val": "dev", "valid": "dev"}
_TEXTS = (".txt", *MARKDOWN)  # One article each, so `test.txt` is hardly a split.
_PARTNERS = LINE_PAIRS | {target: source for source, target in LINE_PAIRS.items()}
_FOLD = re.compile(r"(?:train|dev|test)\.(0[1-5])")


@dataclass(frozen=True)
class Source:
    """A file or MAKED folder: its name for messages, and a function that reads its records."""

    name: str
    records: Callable[[Options], Records]
    is_named: bool = False  # Whether the user named this very file, and not its folder.


def find_sources(name: epath.PathLike, input_format: str | None = None) -> list[Source]:
    """Returns the sources behind a file, a folder or `-`. Only the path is checked so far.

    `input_format`, such as `csv`, stands in for the suffix of a file or of standard input.
    """
    read = _named_reader(input_format) if input_format else None
    if os.fspath(name) == "-":
        label = "standard input"
        piped = partial(read or plain_text.read_unnamed, sys.stdin.buffer, label)
        return [Source(label, piped, is_named=True)]
    path = epath.Path(name)
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        records = partial(_read, path, read) if read else _records_of(path, root=path)
        return [Source(str(path), records, is_named=True)]
    if read:
        raise UserError(f"{path} is a folder. Name a file.")
    if maked.is_maked(trees := maked.find_sources(path)):
        return maked_sources(trees)
    parts = read_parts(path)
    sources = sources_in(parts)
    if not sources:
        raise UserError(
            f"{path} is a folder with no file of articles. Those end in: {', '.join(READERS)}."
        )
    opened = {str(file) for part in parts for file in article_files(part)}
    if others := [str(f.relative_to(path)) for f in all_files(path) if str(f) not in opened]:
        logging.getLogger(__name__).warning("%s: Files not read: %s.", path, quote_names(others))
    return sources


def sources_in(paths: Iterable[epath.Path]) -> list[Source]:
    files = ((file, path) for path in paths for file in _main_files(path))
    return [Source(str(file), _records_of(file, root)) for file, root in files]


def maked_sources(trees: Iterable[epath.Path]) -> list[Source]:
    return [Source(str(tree), partial(maked.read, tree)) for tree in trees]


def _named_reader(input_format: str) -> Read:
    suffix = "." + input_format.lower().removeprefix(".")
    if suffix not in READERS:
        raise unknown_name("input format", input_format, (known[1:] for known in READERS))
    return READERS[suffix]


def _records_of(file: epath.Path, root: epath.Path) -> Callable[[Options], Records]:
    """Chooses how to read a file by its name. `root` is the file itself, or a folder above it."""
    stem, suffix, _ = name_parts(file.name)
    if file.suffix.lower() == ".zip":
        return partial(maked.read, file)
    if suffix in LINE_PAIRS:
        return partial(_read_pair, file, _partner(file))
    if bodies := _partner(file):
        return partial(_read_pair, bodies, file)
    if file != root:
        text_id = os.fspath(file.parent.relative_to(root) / stem)
        return partial(_read, file, READERS[suffix], text_id=text_id)
    if suffix in (".txt", ""):  # A pipe, such as /dev/fd/63, has no suffix.
        return partial(_read, file, plain_text.read_unnamed)
    if suffix in READERS:
        return partial(_read, file, READERS[suffix])
    return partial(_read_as_json, file)


@contextlib.contextmanager
def _unpacked(file: epath.Path) -> Iterator[IO[Any]]:
    _, _, is_gzipped = name_parts(file.name)
    with open_binary(file) as stream:
        yield gunzip(stream, str(file)) if is_gzipped else stream


def _read(file: epath.Path, read: Read, options: Options, text_id: str = "") -> Records:
    """Yields a file's records. One that is the whole file, such as a text, gets `text_id`."""
    with _unpacked(file) as stream:
        for place, record in read(stream, str(file), options):
            is_whole_file = place == str(file)
            yield place, {"id": text_id} | record if text_id and is_whole_file else record


def _read_as_json(file: epath.Path, options: Options) -> Records:
    """Reads a file whose suffix names no format as JSON Lines, which ringkas writes under it."""
    try:
        yield from _read(file, READERS[".jsonl"], options)
    except UserError as error:
        raise UserError(
            f"Cannot read {_suffix(file)} files unless they hold JSON Lines. Save it in one of "
            f"these formats, with that suffix: {', '.join(READERS)}. As JSON Lines: {error}"
        ) from None


def _read_pair(bodies: epath.Path, summaries: epath.Path | None, options: Options) -> Records:
    def records() -> Records:
        sources = _read(bodies, plain_text.read_lines, options)
        targets = _read(summaries, plain_text.read_lines, options) if summaries else None
        return plain_text.pair_lines(sources, targets, f"{bodies} and {summaries}")

    if summaries:  # One missing line shifts all later summaries, so count before giving any.
        collections.deque(records(), maxlen=0)
    return records()


def _partner(file: epath.Path) -> epath.Path | None:
    """Returns the `.target` file beside a `.source` file, or the reverse, if there is one."""
    stem, suffix, _ = name_parts(file.name)
    if not (other := _PARTNERS.get(suffix)):
        return None
    endings = (other, f"{other}.gz", other.upper(), f"{other.upper()}.gz")
    paths = (file.parent / (stem + ending) for ending in endings)
    return next((path for path in paths if path.exists()), None)


def split_sources(folder: epath.Path) -> dict[str, list[epath.Path]]:
    """Returns the files or folders of each split that is present."""
    finish_write(folder)
    children = _children(folder)
    files = dict.fromkeys(path for path in children if not path.is_dir())
    data = [path for path in files if _suffix(path) not in MARKDOWN]
    named = {s: [p for p in data if SPLIT_NAMES.get(_stem(p)) == s] for s in SPLITS}
    if any(named.values()):
        return {split: [_choose(paths)] for split, paths in named.items() if paths}
    if (folder / "canonical").is_dir():  # Liputan6. Its `xtreme` holds some of the same articles.
        return split_sources(folder / "canonical")
    found: dict[str, dict[str, list[epath.Path]]] = {split: {} for split in SPLITS}
    for path in children:
        if path not in files and path.name.lower() in SPLIT_NAMES:
            found[SPLIT_NAMES[path.name.lower()]].setdefault("", []).append(path)
        elif path in files and _suffix(path) not in _TEXTS and _is_readable(path):
            splits = {SPLIT_NAMES.get(word, "") for word in re.split(r"[-_. ]", _stem(path))} - {""}
            if len(splits) == 1:
                found[splits.pop()].setdefault(_stem(path), []).append(path)
    if len({fold[1] for path in files if (fold := _FOLD.fullmatch(_stem(path)))}) > 1:
        raise UserError(
            f"{folder} holds several of IndoSum's folds, and one fold's test articles are "
            "another's training articles. Put one fold's three files in a folder of their own."
        )
    return {split: list(map(_choose, found[split].values())) for split in SPLITS if found[split]}


def read_parts(source: epath.Path) -> list[epath.Path]:
    """Returns a corpus folder's splits, whose other files mostly repeat them, or else `source`."""
    splits = split_sources(source) if source.is_dir() else {}
    parts = [part for each in splits.values() for part in each]
    is_sure = any(
        _stem(part) in SPLIT_NAMES and _suffix(part) not in (*_TEXTS, "") for part in parts
    )
    # Alone, `covid-test.csv` or `train.txt` may be just one file of an archive.
    return parts if is_sure or len(splits) > 1 else [source]


def all_files(source: epath.Path) -> list[epath.Path]:
    """Returns the files in a folder and below it, in the order of their names, or a file itself."""
    if not source.is_dir():
        return [source]
    files, seen, waiting = [], set(), [source]
    while waiting:
        path = waiting.pop()
        if not path.is_dir():
            files.append(path)
        elif (real := os.path.realpath(path)) not in seen:  # A link may lead back up.
            seen.add(real)
            waiting += reversed(_children(path))
    return files


def article_files(source: epath.Path) -> list[epath.Path]:
    """Returns the files that reading a file or a folder opens, `.target` files included."""
    return [each for file in _main_files(source) for each in (file, _partner(file)) if each]


def _main_files(source: epath.Path) -> list[epath.Path]:
    if not source.is_dir():
        return [source]
    files = [path for path in all_files(source) if _is_readable(path) and not _is_note(path)]
    # Beside other articles, Markdown without front matter is a note on them.
    sure = [path for path in files if _suffix(path) not in MARKDOWN or _has_front_matter(path)]
    return sure or files


def _has_front_matter(file: epath.Path) -> bool:
    with _unpacked(file) as stream:  # Its marks are ASCII. Reading the file checks the rest.
        return markdown.has_front_matter(stream.read(2**14).decode("utf-8-sig", "replace"))


def _is_readable(file: epath.Path) -> bool:
    """Whether the file has a format that we read. Most XML, such as a sitemap, is no feed."""
    if _suffix(file) != ".xml":
        return _suffix(file) in READERS
    with _unpacked(file) as stream:
        return feeds.is_feed(stream)


def _choose(paths: list[epath.Path]) -> epath.Path:
    readable = [p for p in paths if p.is_dir() or _suffix(p) == ".zip" or _is_readable(p)]
    # JSON is preferred, and then anything to the raw export that it was probably made from.
    plain = [path for path in readable if path.suffix.lower() in JSON]
    plain = plain or [path for path in readable if _suffix(path) not in (*FEEDS, *LINE_PAIRS)]
    if len(readable) > 1 and len(plain) != 1:
        raise UserError(f"{readable[0]} and {readable[1]} are the same split. Keep only one there.")
    if len(readable) > 1:  # Most likely it was converted from the other.
        other = next(path for path in readable if path not in plain)
        logging.getLogger(__name__).warning("Reading %s, and not %s.", plain[0], other.name)
    return (plain or readable or paths)[0]  # Reading an unknown format says what is wrong with it.


def _children(folder: epath.Path) -> list[epath.Path]:
    """Lists a folder, `2.txt` before `10.txt`, without hidden files and Excel's `~$` lock files."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__", "~$")))
    return sorted(visible, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(24), p.name), p.name))


def _is_note(path: epath.Path) -> bool:
    return _stem(path) in ("readme", "license", "licence")


def _stem(path: epath.Path) -> str:
    return name_parts(path.name)[0].lower()


def _suffix(path: epath.Path) -> str:
    return name_parts(path.name)[1]

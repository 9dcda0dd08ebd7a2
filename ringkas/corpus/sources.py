"""Finds the files behind a path, the split that each belongs to, and the reader for each."""

import collections
import contextlib
import gzip
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from etils import epath

from ringkas.corpus.columns import quote_names
from ringkas.corpus.formats import (
    FEEDS,
    LINE_PAIRS,
    MARKDOWN,
    READERS,
    WRITERS,
    feeds,
    maked,
    markdown,
    name_parts,
    plain_text,
)
from ringkas.corpus.formats.streams import UNPACK_ERRORS, Records, gunzip
from ringkas.corpus.options import Options
from ringkas.errors import UserError
from ringkas.files import finish_write, is_remote, open_binary

SPLITS = ("train", "dev", "test")
# Every accepted name of a split, and the split that it means. The preferred names come first.
SPLIT_NAMES = {s: s for s in SPLITS} | {"validation": "dev", "val": "dev", "valid": "dev"}
_JSON = (".jsonl", ".jsonlines", ".ndjson", ".json")
_TEXTS = (".txt", *MARKDOWN)  # One article each, so `test.txt` is hardly a split.
_OWN_OUTPUT = re.compile(r'\s*\{\s*"id"\s*:')
_FOLD = re.compile(r"(?:train|dev|test)\.(0[1-5])")


@dataclass(frozen=True)
class Source:
    """A file or MAKED folder: its name for messages, and a function that reads its records."""

    name: str
    records: Callable[[Options], Records]
    is_named: bool = False  # Whether the user named this very file, and not its folder.


def find_sources(name: epath.PathLike) -> list[Source]:
    """Returns the sources behind a file, a folder or `-`. Only the path is checked so far."""
    if os.fspath(name) == "-":
        label = "standard input"
        return [Source(label, partial(plain_text.read, sys.stdin.buffer, label), is_named=True)]
    path = epath.Path(name)
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [_source(path, path, True)]
    if maked.is_maked(trees := maked.find_sources(path)):
        return maked_sources(trees)
    parts = read_parts(path)
    sources = sources_in(parts)
    if not sources:
        raise UserError(
            f"{path} is a folder with no file of articles. Those end in: {', '.join(READERS)}."
        )
    read = {str(file) for part in parts for file in article_files(part)}
    if others := [str(f.relative_to(path)) for f in all_files(path) if str(f) not in read]:
        logging.getLogger(__name__).warning("%s: Files not read: %s.", path, quote_names(others))
    return sources


def sources_in(paths: Iterable[epath.Path]) -> list[Source]:
    return [_source(file, path, False) for path in paths for file in _main_files(path)]


def maked_sources(trees: Iterable[epath.Path]) -> list[Source]:
    return [Source(str(tree), partial(maked.read, tree)) for tree in trees]


def _source(file: epath.Path, root: epath.Path, is_named: bool) -> Source:
    stem, suffix, _ = name_parts(file.name)
    # Under a suffix that it has no writer for, ringkas writes JSON Lines.
    if is_named and suffix not in (*WRITERS, *_JSON, "") and _OWN_OUTPUT.match(_head(file)):
        return Source(str(file), partial(_read, file, ".jsonl", None))
    if file.suffix.lower() == ".zip":
        return maked_sources([file])[0]
    if suffix in LINE_PAIRS:
        return Source(str(file), partial(_read_pair, file, _partner(file)))
    if suffix in LINE_PAIRS.values() and (bodies := _partner(file)):
        return Source(str(file), partial(_read_pair, bodies, file))
    if suffix and suffix not in READERS:  # A pipe, such as /dev/fd/63, has none.
        raise UserError(
            f"{file}: Cannot read {suffix} files. Save it in one of these formats, with that "
            f"suffix: {', '.join(READERS)}."
        )
    text_id = None if file == root else os.fspath(file.parent.relative_to(root) / stem)
    return Source(str(file), partial(_read, file, suffix or ".txt", text_id), is_named)


def _read(file: epath.Path, suffix: str, text_id: str | None, options: Options) -> Records:
    name = str(file)
    with open_binary(file) as packed:
        stream = gunzip(packed, name) if name_parts(file.name)[2] else packed
        for place, record in READERS[suffix](stream, name, options):
            is_whole_file = place == name
            yield place, {"id": text_id} | record if text_id and is_whole_file else record


def read_lines(file: epath.Path, options: Options) -> Records:
    """Reads each line of a file as a body, whatever the file's suffix."""
    return _read(file, ".source", None, options)


def _read_pair(bodies: epath.Path, summaries: epath.Path | None, options: Options) -> Records:
    def records() -> Records:
        targets = read_lines(summaries, options) if summaries else None
        names = f"{bodies} and {summaries}"
        return plain_text.pair_lines(read_lines(bodies, options), targets, names)

    if summaries:  # One missing line shifts all later summaries, so count before giving any.
        collections.deque(records(), maxlen=0)
    return records()


def _partner(file: epath.Path) -> epath.Path | None:
    """Returns the `.target` file beside a `.source` file, or the reverse, if there is one."""
    stem, suffix, _ = name_parts(file.name)
    other = (LINE_PAIRS | {target: source for source, target in LINE_PAIRS.items()}).get(suffix)
    names = (
        (stem + each + gz for each in (other, other.upper()) for gz in ("", ".gz")) if other else ()
    )
    return next((file.parent / name for name in names if (file.parent / name).exists()), None)


def _head(file: epath.Path) -> str:
    """Returns the ASCII at a file's start, or nothing for a pipe, which can be read only once."""
    if not is_remote(file) and not os.path.isfile(file):
        return ""
    with open_binary(file) as packed, contextlib.suppress(*UNPACK_ERRORS):
        stream = gzip.GzipFile(fileobj=packed) if name_parts(file.name)[2] else packed
        return stream.read(2**14).replace(b"\0", b"").decode("ascii", "ignore")
    return ""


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
    sure = [
        path
        for path in files
        if _suffix(path) not in MARKDOWN or markdown.has_front_matter(_head(path))
    ]
    return sure or files


def _is_readable(file: epath.Path) -> bool:
    """Whether the file has a format that we read. Most XML, such as a sitemap, is no feed."""
    suffix = _suffix(file)
    return suffix in READERS and (suffix != ".xml" or bool(feeds.ROOT.search(_head(file))))


def _choose(paths: list[epath.Path]) -> epath.Path:
    readable = [p for p in paths if p.is_dir() or _suffix(p) == ".zip" or _is_readable(p)]
    # JSON is preferred, and then anything to the raw export that it was probably made from.
    plain = [path for path in readable if path.suffix.lower() in _JSON]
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

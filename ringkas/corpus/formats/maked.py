"""MAKED's layout: `<language>/articles/<hash>.json`, or `<language>/<code>_articles.zip`."""

import io
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from etils import epath

from ringkas.corpus.formats import json_records
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    Records,
    at,
    check_unpacked,
    refusing_damage,
    too_long,
)
from ringkas.corpus.options import Options, supported_language
from ringkas.errors import UserError
from ringkas.files import open_binary

_ZIP_ENDING = "_articles.zip"
_KEYS = re.compile(rb'"0"\s*:\s*\{|"keyword"\s*:\s*\[')


def find_sources(folder: epath.Path) -> list[epath.Path]:
    """Returns the article folders and zip files of a MAKED tree, or of one language's folder."""
    if _is_article_folder(folder):
        return [folder]
    subfolders = [child for child in _children(folder) if child.is_dir()]
    sources = []
    for parent in (folder, *subfolders):
        children = _children(parent)
        # Whoever unpacks a zip file mostly keeps it, and its articles must not count twice.
        unpacked = list(filter(_is_article_folder, children))
        zipped = [child for child in children if child.name.lower().endswith(_ZIP_ENDING)]
        names = {child.name.lower() for child in unpacked}
        if "articles" not in names:
            sources += [child for child in zipped if child.stem.lower() not in names]
        sources += unpacked
    return sources


def source_language(source: epath.Path) -> str | None:
    """Returns the language named by the zip file, or else by the folder above it."""
    code, underscore, _ = source.name.partition("_")
    names = (code if underscore else "", source.parent.name, source.resolve().parent.name)
    return next(filter(None, map(supported_language, names)), None)


def is_maked(sources: list[epath.Path]) -> bool:
    """Whether the first files have MAKED's keys. The folder name `articles` proves nothing."""
    firsts = (itertools.islice(files(source), 5) for source in sources)
    return any(_KEYS.search(data) for first in firsts for _, _, data in first)


def read(source: epath.Path, options: Options) -> Records:
    language = source_language(source)
    for place, name, data in files(source):
        if len(data) > MAX_RECORD_BYTES:
            raise too_long(place)
        _, native = next(json_records.read(io.BytesIO(data), place, options), (place, {}))
        with at(place):
            record = flatten(native)
        yield place, record | {"id": name.removesuffix(".json"), "language": language}


def files(source: epath.Path) -> Iterator[tuple[str, str, bytes]]:
    """Yields each article file's place, name and content, in the same order zipped or not."""
    if not source.is_dir():
        yield from _zipped_files(source)
        return
    for path in _children(source):
        if _is_article_file(path.name):
            with open_binary(path) as stream:
                data: Any = stream.read(MAX_RECORD_BYTES + 1)
            yield str(path), path.name, data


def _zipped_files(path: epath.Path) -> Iterator[tuple[str, str, bytes]]:
    with open_binary(path) as stream, refusing_damage(str(path), "a zip file"):
        archive = zipfile.ZipFile(stream)
        named = [(posixpath.basename(member), member) for member in archive.namelist()]
        members = sorted(pair for pair in named if _is_article_file(pair[0]))
        if not members:
            raise UserError(f"{path} holds none of MAKED's .json files. Unpack it first.")
        sizes = (archive.getinfo(member).file_size for _, member in members)
        check_unpacked(sum(sizes), path.stat().length, str(path))
        for name, member in members:
            with archive.open(member) as file:
                yield f"{path}, {member!r}", name, file.read(MAX_RECORD_BYTES + 1)


def flatten(native: dict[str, Any]) -> dict[str, Any]:
    # Files list their sections in any order.
    numbers = sorted(filter(str.isdecimal, native), key=lambda number: (len(number), number))
    if not numbers and "keyword" not in native:
        raise UserError(
            "Not one of MAKED's articles, which have 'keyword' and sections '0', '1'. "
            "Move the file elsewhere, or give your articles as JSON Lines."
        )
    lines: list[Any] = []
    images: list[Any] = []
    try:
        for section in (native[number] or {} for number in numbers):
            paragraphs = section.get("para") or []
            lines += [section.get("subheading")]
            lines += [paragraphs] if isinstance(paragraphs, str) else paragraphs
            images += section.get("images") or []
        body = "\n".join(line.strip() for line in lines if line and line.strip())
    except (AttributeError, TypeError):
        raise UserError(
            "A section is malformed. Each must be an object whose 'para' is a list of "
            "strings and whose 'images' is a list."
        ) from None
    keywords = native.get("keyword")
    if isinstance(keywords, list) and all(isinstance(keyword, str) for keyword in keywords):
        keywords = list(dict.fromkeys(keywords))
    kept = {k: v for k, v in native.items() if not k.isdecimal() and k != "keyword"}
    return kept | {"article": body, "keyphrases": keywords, "images": images}


def _children(folder: epath.Path) -> list[epath.Path]:
    visible = (child for child in folder.iterdir() if not child.name.startswith((".", "__")))
    return sorted(visible, key=lambda child: child.name)


def _is_article_file(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".")  # macOS adds `._<name>` files.


def _is_article_folder(path: epath.Path) -> bool:
    return (
        path.name.lower().rpartition("_")[2] == "articles"
        and path.is_dir()
        and any(_is_article_file(child.name) for child in path.iterdir())
    )

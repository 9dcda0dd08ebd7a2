"""MAKED's layout: `<language>/articles/<hash>.json`, or `<language>/<code>_articles.zip`."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from etils import epath

from ringkas.corpus.formats.decoding import MAX_RECORD_BYTES, Records, decode, parse_object
from ringkas.errors import UserError
from ringkas.text import LANGUAGES, language_code

_ZIP_ENDING = "_articles.zip"


def find_sources(folder: epath.Path) -> list[epath.Path]:
    """The folders of articles and the zip files in a MAKED tree, or in one language's folder."""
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
    """The language that the zip file's name or else the folder above it gives."""
    code, underscore, _ = source.name.partition("_")
    for name in (code if underscore else "", source.parent.name, source.resolve().parent.name):
        try:
            if name and (language := language_code(name)) in LANGUAGES:
                return language
        except UserError:
            continue
    return None


def read(source: epath.Path) -> Records:
    language = source_language(source)
    for place, name, data in files(source):
        native = parse_object(decode(data, place), place)
        yield (
            place,
            {"id": name.removesuffix(".json"), "language": language} | _flatten(native, place),
        )


def files(source: epath.Path) -> Iterator[tuple[str, str, bytes]]:
    """Each article file's place, name and content, in the same order zipped or not."""
    if not source.is_dir():
        yield from _zipped_files(source)
        return
    for path in _children(source):
        if _is_article_file(path.name):
            with path.open("rb") as stream:
                data: Any = stream.read(MAX_RECORD_BYTES + 1)
            yield str(path), path.name, data


def _zipped_files(path: epath.Path) -> Iterator[tuple[str, str, bytes]]:
    stream: Any
    try:
        with path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            named = [(posixpath.basename(member), member) for member in archive.namelist()]
            members = sorted(pair for pair in named if _is_article_file(pair[0]))
            if not members:
                raise UserError(f"{path} holds none of MAKED's .json files. Unpack it first.")
            for name, member in members:
                with archive.open(member) as file:
                    yield f"{path}, {member!r}", name, file.read(MAX_RECORD_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{path}: Cannot unpack it ({error}). Fetch the file again.") from None


def _flatten(native: dict[str, Any], place: str) -> dict[str, Any]:
    # Files list their sections in any order.
    numbers = sorted(filter(str.isdecimal, native), key=lambda number: (len(number), number))
    if not numbers and "keyword" not in native:
        raise UserError(
            f"{place}: Not one of MAKED's articles, which have 'keyword' and sections '0', '1'. "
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
            f"{place}: A section is malformed. Each must be an object whose 'para' is a list of "
            "strings and whose 'images' is a list."
        ) from None
    keywords = native.get("keyword")
    if isinstance(keywords, list) and all(isinstance(keyword, str) for keyword in keywords):
        keywords = list(dict.fromkeys(keywords))
    kept = {key: native.get(key) for key in ("title", "summary", "url", "date", "english_url")}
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

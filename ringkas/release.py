"""Identifies the installed code, so that nothing that other code derived is used again."""

import functools
import hashlib
import json
import unicodedata
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parent
_SUFFIXES = (".py", ".gin", ".toml")
# They decide what a file is read as, and how its text becomes words, stems and tokens. SeqIO and
# TFDS only pass those on, and a machine that lacks them must find the same cache entries.
_LIBRARIES = (
    "dateparser",
    "icu4py",
    "jmespath",
    "langcodes",
    "lxml",
    "markdown-it-py",
    "openpyxl",
    "py3langid",
    "pyarrow",
    "pymorphy3",
    "PySastrawi",
    "PyStemmer",
    "PyYAML",
    "regex",
    "rjieba",
    "sentencepiece",
    "stopwordsiso",
    "textblob",
    "tokenizers",
)


@functools.cache
def code_digest() -> str:
    """Returns a hash of the package's source and data files, and of its text libraries' versions.

    It is the same wherever the package is installed. Unlike a version, no one has to raise it.
    """
    files = {
        file.relative_to(_PACKAGE).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in _PACKAGE.rglob("*")
        if file.suffix in _SUFFIXES and not file.name.startswith(".")
    }
    versions = {name: _version(name) for name in _LIBRARIES}
    described = json.dumps([files, versions, unicodedata.unidata_version], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # The small install lacks some.
        return None

"""The flags with which editors control a tagger, in `extract` and `serve`."""

import argparse
from typing import Any

from ringkas.cli.reading_flags import OneFile
from ringkas.corpus import read_merges, read_tags

_LISTS = {
    "tags": (read_tags, "the only tags that may be given, one on each line"),
    "block": (read_tags, "tags that may never be given, one on each line"),
    "merge": (read_merges, "spellings to merge, in lines such as: wanted tag = other = another"),
}


def add_tag_flags(group: Any) -> None:
    for name, (_, purpose) in _LISTS.items():
        group.add_argument(f"--{name}", action=OneFile, metavar="FILE", help=purpose)


def tag_lists(flags: argparse.Namespace) -> dict[str, Any]:
    """Reads the files that were named, as keyword arguments of `extract` and `TagRules`."""
    paths = {name: getattr(flags, name) for name in _LISTS}
    return {name: _LISTS[name][0](path) for name, path in paths.items() if path is not None}

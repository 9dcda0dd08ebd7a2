"""Flattens the records of published corpora: IndoSum, Liputan6, KPTimes, XL-Sum and MAKED."""

import re
from typing import Any

from ringkas.corpus.formats import maked
from ringkas.errors import UserError
from ringkas.text import LANGUAGES, language_code

_XLSUM_KEYS = {"id", "url", "title", "summary", "text"}
_XLSUM_FILE = re.compile(r"([a-z]{4,})(_[a-z]+)?_(train|val|test)\.jsonl(\.gz)?")
_KPTIMES_ID = re.compile(r"(ny|jp)\d{7}")
# What goes between the parts at each depth.
_GAPS = {
    "paragraphs": ("\n\n", "\n", " "),
    "clean_article": ("\n", " "),
    "summary": (" ", " "),
    "clean_summary": (" ", " "),
}
_VARIANTS = "keyword (variants after the first)"


def flatten(record: dict[str, Any], file_name: str) -> str | None:
    """Flattens a record in place, and returns its corpus's language, if that is known."""
    if "paragraphs" in record or "clean_article" in record:
        return _join_tokens(record)
    if "keyword" in record:
        if isinstance(record.get("0"), dict):
            flat = maked.flatten(record)
            record.clear()
            record.update(flat)
        elif "abstract" in record:
            _first_variants(record)
    elif record.keys() == _XLSUM_KEYS and "bbc." in str(record["url"]):
        return _xlsum_language(file_name)
    return None


def _join_tokens(record: dict[str, Any]) -> str | None:
    """Joins IndoSum's or Liputan6's tokens, a sentence to a line to keep their sentence breaks."""
    for key in _GAPS.keys() & record.keys():
        record[key] = _joined(record[key], _GAPS[key])
    return "id" if "gold_labels" in record or "clean_article" in record else None


def _joined(parts: Any, gaps: tuple[str, ...]) -> Any:
    """Joins nested lists of strings. Anything else is left for the caller to refuse."""
    if not isinstance(parts, list) or not gaps:
        return parts
    texts = [_joined(part, gaps[1:]) for part in parts]
    if not all(isinstance(text, str) for text in texts):
        return parts
    return gaps[0].join(texts)


def _first_variants(record: dict[str, Any]) -> None:
    """Keeps the first of the spellings that KPTimes lists for each keyphrase."""
    groups = record["keyword"]
    if isinstance(groups, str) and _KPTIMES_ID.fullmatch(str(record.get("id"))):
        groups = [[phrase.strip() for phrase in group.split(",")] for group in groups.split(";")]
    if isinstance(groups, list) and all(isinstance(group, list) for group in groups):
        record["keyword"] = [group[0] for group in groups if group]
        record[_VARIANTS] = [variant for group in groups for variant in group[1:]]


def _xlsum_language(file_name: str) -> str | None:
    if named := _XLSUM_FILE.fullmatch(file_name):
        try:
            return code if (code := language_code(named[1])) in LANGUAGES else None
        except UserError:
            pass
    return None

"""Flattens the records of published corpora: IndoSum, Liputan6, KPTimes, XL-Sum and MAKED."""

import re
from typing import Any

from ringkas.corpus.columns import fields_named
from ringkas.corpus.formats import maked
from ringkas.corpus.options import Options, supported_language

_XLSUM_KEYS = {"id", "url", "title", "summary", "text"}
_XLSUM_FILE = re.compile(r"([a-z]{4,})(_[a-z]+)?_(train|val|test)\.jsonl(\.gz)?")
_KPTIMES_ID = re.compile(r"(ny|jp)\d{7}")
# What goes between the parts at each depth. A sentence of a body keeps a line to itself.
_GAPS = {
    "paragraphs": ("\n\n", "\n", " "),
    "clean_article": ("\n", " "),
    "summary": (" ", " "),
    "clean_summary": (" ", " "),
}
_VARIANTS = "keyword (variants after the first)"


def flatten(record: dict[str, Any], file_name: str, options: Options) -> None:
    """Flattens a record in place, and gives it its corpus's language unless another is named."""
    language = None
    if "paragraphs" in record or "clean_article" in record:  # IndoSum's and Liputan6's tokens.
        for key in _GAPS.keys() & record.keys():
            record[key] = _joined(record[key], _GAPS[key])
        language = "id" if "gold_labels" in record or "clean_article" in record else None
    elif "keyword" in record and isinstance(record.get("0"), dict):
        flat = maked.flatten(record)
        record.clear()
        record.update(flat)
    elif "keyword" in record and "abstract" in record:
        _first_variants(record)
    elif record.keys() == _XLSUM_KEYS and "bbc." in str(record["url"]):
        named = _XLSUM_FILE.fullmatch(file_name)
        language = supported_language(named[1]) if named else None
    if language and not options.language and "language" not in fields_named(record, options):
        record["language"] = language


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

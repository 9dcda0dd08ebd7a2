"""Takes the layout off a system's output, so that only what it says is scored."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from ringkas.corpus import Article, read_articles
from ringkas.corpus.article import REFERENCES, Fields, fields_of
from ringkas.corpus.markup import decode_entities
from ringkas.text import normal_form

# Between sentences or keyphrases, as released outputs and undecoded special tokens have them.
_BREAK = re.compile(
    r"</?(?:[tsqn]|S|br|(?i:sep|p?eos))>|\[(?:X_)?SEP\]|\[unused[12]\]|<\|\w+\|>|<end_of_turn>"
    r"|\\n(?![a-z])"
)
_SPECIAL_TOKEN = re.compile(
    r"<(?:pad|bos|cls|extra_id_\d+)>|\[(?:CLS|PAD|unused\d+|SUMMARY|TITLE|KEYPHRASES)\]"
    r"|^\s*+[a-z]{2}_[A-Z]{2}(?=\s)"
)
_WORD_START = "▁"  # SentencePiece's.
_PIECE_JOINT = re.compile(r"@@ | ##(?=\w)")
_TREEBANK = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_TREEBANK_BRACKET = re.compile(rf"-({'|'.join(_TREEBANK)})-", re.IGNORECASE)

_FIELD_NAME = r"(?:summary|title|headline|tl;dr|key ?words?|key ?phrases?|tags)"
_LABEL = re.compile(
    rf"\A[#*\s]*+(?:{_FIELD_NAME}[* ]*+[:：\n]"
    rf"|(?:sure[!,.] )?here(?: is| are|['’]s) [^:\n]{{0,60}}{_FIELD_NAME}[^:\n]{{0,60}}:)[*\s]*+",
    re.IGNORECASE,
)
_NUMBER = r"\**[(\[]?(\d{1,3})(?:[.)\]）．、](?!\d)|:(?=\s)| -(?=\s))"
_LIST_NUMBER = re.compile(rf"(?<![^\s;,]){_NUMBER}")
_OPENING_NUMBER = re.compile(rf"{_NUMBER}\s*+")
_LINE_NUMBER = re.compile(rf"^[ \t]*+{_NUMBER}", re.MULTILINE)
_OPENING_LETTER = re.compile(r"\(?[a-z]\)\s*+")
_BARE_NUMBER = re.compile(r"(\d{1,3})\s++")
_BULLET = re.compile(r"[-*+–—]\s+|-(?=[^\W\d])|[•·・‣◦▪●]\s*")
_CODE_FENCE = re.compile(r"```\w*|[\[\]]")  # With the brackets of a JSON list in it.
# The first that a line has is its separator. A comma may also stand in a number.
_SEPARATORS = [re.compile(x) for x in ("[;；؛]", "[|｜•]", r"[，、،]|(?<!\d),|,(?!\d)")]
_EXPLAINED = re.compile(r"\*\*([^*]+?)(?::\*\*|\*\*\s*+[:–—-]).*")
_FULL_STOP = re.compile(r"(?<![^\s*])([^\s.*]+\**)[.。]\Z")
_EMPHASIS_AND_QUOTES = "*`'\"‘’“”„«»「」 "
_END_OF_THINKING = "</think>"


def read_predictions(path: epath.PathLike, fields: Fields | None = None) -> Iterator[Article]:
    """Streams a file of predictions.

    A system may join each article's keyphrases in another way, so only their lines are split here.
    A prediction's language is never used, so any default serves to skip detecting it.
    """
    return read_articles(
        path, language="en", require_body=False, keyphrase_separator="\n", fields=fields
    )


def plain_reference(reference: Article) -> Article:
    """Returns the gold fields without marks and special tokens. Their wording stays as it is."""
    plain: dict[str, Any] = {}
    for field in fields_of([reference]):
        value = reference.get(field)
        plain[field] = _without_marks(value) if isinstance(value, str) else _split_at_marks(value)
        if further := reference.get(field + REFERENCES):
            plain[field + REFERENCES] = tuple(map(_without_marks, further))
    return reference.with_values(plain)


def plain_prediction(prediction: Article, reference: Article) -> Article:
    """Returns the predicted fields without marks, special tokens, labels, numbers and bullets."""
    plain: dict[str, Any] = {}
    for field in fields_of([prediction]):
        value, gold = prediction.get(field), reference.get(field)
        if isinstance(value, str):
            plain[field] = _plain_text(value, gold or "")
        elif value:
            plain[field] = _plain_phrases(value, gold or (), reference.article)
    return prediction.with_values(plain)


def _without_marks(text: str) -> str:
    """Puts a line break where a mark stood, which is how ROUGE-Lsum finds sentences."""
    plain = _SPECIAL_TOKEN.sub(" ", _BREAK.sub("\n", text))
    if _WORD_START in plain:
        plain = plain.replace(" ", "").replace(_WORD_START, " ")
    plain = _TREEBANK_BRACKET.sub(lambda found: _TREEBANK[found[1].lower()], plain)
    plain = decode_entities(_PIECE_JOINT.sub("", plain))
    if plain == text:
        return text
    return "\n".join(filter(None, map(str.strip, plain.split("\n"))))


def _split_at_marks(phrases: Sequence[str]) -> tuple[str, ...]:
    parts = []
    for phrase in phrases:
        plain = _without_marks(phrase)
        parts += [phrase] if plain == phrase else plain.split("\n")
    return tuple(parts)


def _plain_text(text: str, gold: str) -> str:
    text = _without_marks(text.rpartition(_END_OF_THINKING)[2])
    if not _LABEL.match(gold):
        text = _LABEL.sub("", text)
    if _counts_up(_LINE_NUMBER.findall(text)) and not _counts_up(_LINE_NUMBER.findall(gold)):
        text = _LINE_NUMBER.sub("", text)
    return text


def _plain_phrases(phrases: Sequence[str], wanted: Sequence[str], body: str) -> tuple[str, ...]:
    """Returns a list's phrases. One that matches a gold phrase as it stands is never changed."""
    gold = set(map(normal_form, wanted))
    lines: list[str] = []
    for phrase in _split_at_marks(phrases):
        parts = [phrase] if normal_form(phrase) in gold else phrase.split("\n")
        lines += filter(None, map(str.strip, parts))
    if lines and normal_form(lines[0]) not in gold:
        lines[0] = _LABEL.sub("", lines[0])
    items = _listed_items(lines)
    is_name = False
    if len(items) == 1 and normal_form(items[0]) not in gold:
        parts = _split_line(items[0])
        # A name such as "1. FC Köln" or "Washington, D.C." is in the article as it stands.
        is_name = len(parts) <= 2 and items[0] in body
        items = items if is_name else parts
    numbering = None if is_name else _numbering(items)
    ends_in_stops = all(item.endswith((".", "。")) for item in items)
    plain = []
    for place, item in enumerate(items, 1):
        if normal_form(item) not in gold:
            item = numbering.sub("", item, count=1) if numbering else item
            item = _undecorated(item, gold, may_end_sentence=ends_in_stops or place == len(items))
        plain.append(item)
    return tuple(filter(None, plain))


def _split_line(line: str) -> list[str]:
    """Splits a list that stands on one line, at its numbers or else at its separator."""
    if line.startswith('["') and line.endswith('"]'):
        line = line[1:-1]
    marks = list(_LIST_NUMBER.finditer(line))
    if _counts_up([mark[1] for mark in marks]):
        bounds = [0, *(mark.start() for mark in marks), len(line)]
        parts = [line[start:end] for start, end in itertools.pairwise(bounds)]
    elif separator := next((each for each in _SEPARATORS if each.search(line)), None):
        parts = separator.split(line)
    else:
        parts = [line]
    return list(filter(None, map(str.strip, parts)))


def _numbering(items: Sequence[str]) -> re.Pattern[str] | None:
    """Returns the pattern of the number or letter with which every item opens, if there is one."""
    for pattern in (_OPENING_NUMBER, _OPENING_LETTER):
        if all(map(pattern.match, items)):
            return pattern
    bare = [found[1] for found in map(_BARE_NUMBER.match, items) if found]
    return _BARE_NUMBER if len(bare) == len(items) and _counts_up(bare) else None


def _listed_items(lines: Sequence[str]) -> list[str]:
    """Drops what stands around a list: an introduction, a closing sentence or a code fence."""
    items = [line for line in lines if line and not _CODE_FENCE.fullmatch(line)]
    if len(items) > 1 and items[0].rstrip("*").endswith((":", "：")):
        del items[0]
    marked = [bool(_OPENING_NUMBER.match(item) or _BULLET.match(item)) for item in items]
    if len(items) > 2 and all(marked[:-1]) and not marked[-1] and _is_sentence(items[-1]):
        del items[-1]
    return items


def _is_sentence(line: str) -> bool:
    return line.endswith((".", "!", "?")) and len(line.split()) > 2


def _undecorated(item: str, gold: set[str], *, may_end_sentence: bool) -> str:
    if bullet := _BULLET.match(item):
        item = item[bullet.end() :]
    if explained := _EXPLAINED.fullmatch(item):
        item = explained[1]
    if normal_form(item) in gold:
        return item
    item = item.rstrip(",;")
    if may_end_sentence:
        item = _FULL_STOP.sub(r"\1", item)
    if item and item[0] in _EMPHASIS_AND_QUOTES and item[-1] in _EMPHASIS_AND_QUOTES:
        item = item.strip(_EMPHASIS_AND_QUOTES)
    return item.removesuffix("**")  # Its opening may have gone with a number or a label.


def _counts_up(numbers: Sequence[str]) -> bool:
    return len(numbers) > 1 and list(map(int, numbers)) == list(range(1, len(numbers) + 1))

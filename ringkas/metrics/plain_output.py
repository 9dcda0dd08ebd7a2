"""Takes the layout off a system's output, so that only what it says is scored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ringkas.corpus import Article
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
_NUMBER = r"\**\(?(\d{1,3})(?:[.)）．、](?!\d)|:(?=\s)| -(?=\s))"
_LIST_NUMBER = re.compile(rf"(?<![^\s;,]){_NUMBER}")
_OPENING_NUMBER = re.compile(rf"{_NUMBER}\s*+")
_LINE_NUMBER = re.compile(rf"^[ \t]*+{_NUMBER}", re.MULTILINE)
_BULLET = re.compile(r"[-*+–—]\s+|[•·・‣◦▪●]\s*")
_EXPLAINED = re.compile(r"\*\*([^*]+?)(?::\*\*|\*\*\s*+[:–—-]).*")
_FULL_STOP = re.compile(r"(?<![^\s*])([^\s.*]+\**)[.。]\Z")
_EMPHASIS_AND_QUOTES = '*`"“”„«»「」 '


def plain_reference(reference: Article) -> Article:
    """Returns the gold fields without marks and special tokens. Their wording stays as it is."""
    return replace(
        reference,
        summary=reference.summary and _without_marks(reference.summary),
        title=reference.title and _without_marks(reference.title),
        keyphrases=reference.keyphrases and _split_at_marks(reference.keyphrases),
    )


def plain_prediction(prediction: Article, reference: Article) -> Article:
    """Returns the predicted fields without marks, special tokens, labels, numbers and bullets."""
    return replace(
        prediction,
        summary=prediction.summary and _plain_text(prediction.summary, reference.summary or ""),
        title=prediction.title and _plain_text(prediction.title, reference.title or ""),
        keyphrases=prediction.keyphrases and _plain_phrases(prediction.keyphrases, reference),
    )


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
    text = _without_marks(text)
    if not _LABEL.match(gold):
        text = _LABEL.sub("", text)
    if _counts_up(_LINE_NUMBER.findall(text)) and not _counts_up(_LINE_NUMBER.findall(gold)):
        text = _LINE_NUMBER.sub("", text)
    return text


def _plain_phrases(phrases: Sequence[str], reference: Article) -> tuple[str, ...]:
    """Returns a list's phrases. One that matches a gold phrase as it stands is never changed."""
    gold = set(map(normal_form, reference.keyphrases or ()))
    lines: list[str] = []
    for phrase in _split_at_marks(phrases):
        parts = [phrase] if normal_form(phrase) in gold else phrase.split("\n")
        lines += filter(None, map(str.strip, parts))
    if lines and normal_form(lines[0]) not in gold:
        lines[:1] = _split_at_numbers(_LABEL.sub("", lines[0]))
    items = _listed_items(lines)
    is_numbered = bool(items) and all(map(_OPENING_NUMBER.match, items))
    ends_in_stops = all(item.endswith((".", "。")) for item in items)
    plain = []
    for place, item in enumerate(items, 1):
        if normal_form(item) not in gold:
            # A name such as "1. FC Köln" is in the article with its number.
            if is_numbered and not (len(items) == 1 and item in reference.article):
                item = _OPENING_NUMBER.sub("", item, count=1)
            item = _undecorated(item, gold, may_end_sentence=ends_in_stops or place == len(items))
        plain.append(item)
    return tuple(filter(None, plain))


def _split_at_numbers(line: str) -> list[str]:
    """Splits a numbered list that stands on one line."""
    marks = list(_LIST_NUMBER.finditer(line))
    if not _counts_up([mark[1] for mark in marks]):
        return [line] if line else []
    starts = [0, *(mark.start() for mark in marks)]
    parts = (line[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
    return [part.strip() for part in parts if part]


def _listed_items(lines: Sequence[str]) -> list[str]:
    """Drops the sentence that introduces a list, and the one that closes it."""
    items = list(lines)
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

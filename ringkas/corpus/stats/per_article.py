"""Measures one article. `measure` is a pure function, so worker processes can run it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ringkas.corpus.article import Article
from ringkas.corpus.dates import year_of
from ringkas.corpus.duplicates import duplicate_keys
from ringkas.corpus.leaks import leaked_fields
from ringkas.corpus.minhash import hashes, min_hashes
from ringkas.corpus.stats.passage import Passage
from ringkas.text import normal_form, sentence_spans

_TEXT_FIELDS = ("article", "summary", "title")
LONGEST_PHRASE = 7  # Longer ones are counted with these.
_CUT_OFF = re.compile(r"(?:\.\.\.|…)\W{0,3}$")
_ABSENT_KINDS = ("acronym", "morphology", "partial", "in_title", "other")
# ftfy knows UTF-8 that was read in a one-byte encoding. These are the other ways to go wrong.
_OTHER_DAMAGE = re.compile(
    "\ufffd"  # A decoder met bytes that its encoding lacks.
    "|锟斤拷|鈥[^\x00-\x7f]|銆[^\x00-\x7f]"  # UTF-8's punctuation, read as GBK.
    "|縺[^\x00-\x7f]縺"  # UTF-8's kana, read as Shift JIS.
    "|[À-ÖØ-öø-ÿ]{6}"  # Cyrillic, Greek or Arabic in a one-byte encoding, read as Latin-1.
)
_CONTEXT = 20  # Characters shown around damaged text.

# For each name, a sum and the number of things summed.
Sums = dict[str, tuple[float, int]]


class TokenCount(NamedTuple):
    """The tokens of one field, as a model receives it."""

    tokens: int
    unknown: int
    truncated: bool


Tokenise = Callable[[Article, str], TokenCount]


@dataclass(frozen=True)
class Measures:
    id: str
    language: str
    year: int | None
    sums: Sums
    distinct: Mapping[str, bytes]  # For each name, hashes of the things to be counted once.
    body_key: bytes
    min_hashes: bytes
    leaked: list[str]  # The target fields that the body gives away.
    mojibake: str  # A wrongly decoded passage, if any field has one.


def measure(article: Article, tokenise: Tokenise | None = None) -> Measures:
    language = article.language
    texts = {field: getattr(article, field) or "" for field in _TEXT_FIELDS}
    passages = {name: Passage(text, language) for name, text in texts.items() if text.strip()}
    forms = dict.fromkeys(filter(None, map(normal_form, article.keyphrases or ())))
    phrases = [Passage(form, language).words for form in forms]
    words = {field: passage.words for field, passage in passages.items()}
    sums: Sums = {}
    for field in passages:
        sums |= _spread(f"{field}/sentences", len(sentence_spans(texts[field], language)))
    if phrases:
        words["keyphrases"] = [word for phrase in phrases for word in phrase]
        sums |= _spread("keyphrases/phrases", len(phrases)) | _keyphrases(phrases, passages)
    for field, its_words in words.items():
        sums |= _spread(f"{field}/words", len(its_words))
        if tokenise:
            count = tokenise(article, field)
            sums[f"{field}/truncated"] = (count.truncated, 1)
            sums[f"{field}/unknown"] = (count.unknown, count.tokens)
    if "article" in passages:
        sums |= _abstractiveness(passages, texts["summary"])
        sums |= _absent_kinds(phrases, passages["article"], passages.get("title"))
    distinct = {f"{field}/vocabulary": hashes(set(its)).tobytes() for field, its in words.items()}
    distinct["keyphrases/distinct"] = hashes(forms).tobytes()
    body = words.get("article", [])
    # The key that `corpus split` uses, without the URLs: a translation is no duplicate.
    key = duplicate_keys(replace(article, url=None, english_url=None))[0][:8] if body else b""
    return Measures(
        id=article.id,
        language=language,
        year=year_of(article),
        sums=sums,
        distinct=distinct,
        body_key=key,
        min_hashes=min_hashes(body),
        leaked=leaked_fields(article),
        mojibake=_find_mojibake("\n".join([*texts.values(), *(article.keyphrases or ())])),
    )


def _spread(name: str, value: int) -> Sums:
    return {name: (value, 1), f"{name}_squared": (value**2, 1)}


def _abstractiveness(passages: Mapping[str, Passage], summary_text: str) -> Sums:
    body, sums = passages["article"], Sums()
    for field in ("summary", "title"):
        for n in range(1, 5) if field in passages else ():
            if (share := body.novel_share(passages[field], n)) is not None:
                sums[f"{field}/novel_{n}grams"] = (share, 1)
    if summary := passages.get("summary"):
        # A description that a site cut from the body may stop in the middle of a word.
        words = summary.words[:-1] if _CUT_OFF.search(summary_text.rstrip()) else summary.words
        sums["summary/copied"] = (body.contains(words), 1)
    return sums


def _keyphrases(phrases: list[list[str]], passages: Mapping[str, Passage]) -> Sums:
    words = [word for phrase in phrases for word in phrase]
    lengths = [max(1, min(len(phrase), LONGEST_PHRASE)) for phrase in phrases]
    sums: Sums = {f"keyphrases/of_{n}_words": (lengths.count(n), 1) for n in set(lengths)}
    for field, passage in passages.items():
        present = sum(map(passage.contains, phrases))
        present_words = sum(passage.contains([word]) for word in words)
        sums[f"keyphrases/in_{field}"] = (present / len(phrases), 1)
        if words:
            sums[f"keyphrases/words_in_{field}"] = (present_words / len(words), 1)
        if field == "article":
            sums["keyphrases/absent"] = (len(phrases) - present, len(phrases))
            sums["keyphrases/words_absent"] = (len(words) - present_words, len(words))
    return sums


def _absent_kinds(phrases: list[list[str]], body: Passage, title: Passage | None) -> Sums:
    """Counts the absent keyphrases of each kind. A phrase can be of several kinds."""
    absent = [phrase for phrase in phrases if not body.contains(phrase)]
    counts: Counter[str] = Counter()
    for phrase in absent:
        kinds = body.absent_kinds(phrase)
        if title and title.contains(phrase):
            kinds.append("in_title")
        counts.update(kinds or ["other"])
    return {f"keyphrases/absent_{kind}": (counts[kind], len(absent)) for kind in _ABSENT_KINDS}


def _find_mojibake(text: str) -> str:
    """Returns the first wrongly decoded passage, with some text around it, or nothing."""
    from ftfy.badness import BADNESS_RE

    text = text.replace("\xa0", " ")  # ftfy suspects these where real articles have them.
    if text.isascii() or not (found := _OTHER_DAMAGE.search(text) or BADNESS_RE.search(text)):
        return ""
    passage = text[max(0, found.start() - _CONTEXT) : found.end() + _CONTEXT]
    passage = " ".join(passage.split("\n"))
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in passage).strip()

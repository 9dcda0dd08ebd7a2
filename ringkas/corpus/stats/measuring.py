"""All that one article adds to the statistics. It is pure, so any process can work it out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ringkas.corpus.article import Article
from ringkas.corpus.duplicates import marks
from ringkas.corpus.stats.fingerprints import hashes, min_hashes
from ringkas.corpus.stats.passage import Passage
from ringkas.corpus.stats.years import year_of
from ringkas.text import normal_form, sentence_spans

TEXT_FIELDS = ("article", "summary", "title")
LONGEST_PHRASE = 7  # Longer ones are counted with these.
_CUT_OFF = re.compile(r"(?:\.\.\.|…)\W{0,3}$")

# For each name, a sum and the number of things summed.
Sums = dict[str, tuple[float, int]]


class TokenCount(NamedTuple):
    """Of one field, as a model is given it."""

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


def measure(article: Article, tokenise: Tokenise | None = None) -> Measures:
    language = article.language
    texts = {field: getattr(article, field) or "" for field in TEXT_FIELDS}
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
        sums |= _abstractiveness(passages, bool(_CUT_OFF.search(texts["summary"].rstrip())))
    distinct = {f"{field}/vocabulary": hashes(set(its)).tobytes() for field, its in words.items()}
    distinct["keyphrases/distinct"] = hashes(forms).tobytes()
    body = words.get("article", [])
    # What `corpus split` keeps together, but for addresses: a translation is no duplicate.
    key = marks(replace(article, url=None, english_url=None))[0][:8] if body else b""
    return Measures(article.id, language, year_of(article), sums, distinct, key, min_hashes(body))


def _spread(name: str, value: int) -> Sums:
    return {name: (value, 1), f"{name}_squared": (value**2, 1)}


def _abstractiveness(passages: Mapping[str, Passage], cut_off: bool) -> Sums:
    body, sums = passages["article"], Sums()
    for field in ("summary", "title"):
        for n in range(1, 5) if field in passages else ():
            if (share := body.novel_share(passages[field], n)) is not None:
                sums[f"{field}/novel_{n}grams"] = (share, 1)
    if summary := passages.get("summary"):
        # A description that a site cut from the body may stop in the middle of a word.
        sums["summary/copied"] = (body.holds(summary.words[: -1 if cut_off else None]), 1)
    return sums


def _keyphrases(phrases: list[list[str]], passages: Mapping[str, Passage]) -> Sums:
    words = [word for phrase in phrases for word in phrase]
    lengths = [max(1, min(len(phrase), LONGEST_PHRASE)) for phrase in phrases]
    sums: Sums = {f"keyphrases/of_{n}_words": (lengths.count(n), 1) for n in set(lengths)}
    for field, passage in passages.items():
        present = sum(map(passage.holds, phrases))
        present_words = sum(passage.holds([word]) for word in words)
        sums[f"keyphrases/in_{field}"] = (present / len(phrases), 1)
        if words:
            sums[f"keyphrases/words_in_{field}"] = (present_words / len(words), 1)
        if field == "article":
            sums["keyphrases/absent"] = (len(phrases) - present, len(phrases))
            sums["keyphrases/words_absent"] = (len(words) - present_words, len(words))
    return sums

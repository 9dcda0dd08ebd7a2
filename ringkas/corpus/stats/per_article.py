"""Measures one article. `measure` is a pure function, so worker processes can run it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ringkas.corpus.article import Article
from ringkas.corpus.dates import year_of
from ringkas.corpus.duplicates import duplicate_keys
from ringkas.corpus.leaks import leaked_fields
from ringkas.corpus.minhash import hashes, min_hashes
from ringkas.corpus.stats.absent_kinds import KINDS, Body
from ringkas.corpus.stats.mojibake import find_mojibake
from ringkas.text import normal_form, sentence_spans, word_spans

TEXT_FIELDS = ("article", "summary", "title")
LONGEST_PHRASE = 7  # Longer ones are counted with these.
_CUT_OFF = re.compile(r"(?:\.\.\.|…)\W{0,3}$")

# For each name, a sum and the number of things summed.
Sums = dict[str, tuple[float, int]]
_BY_CHARACTER = ("zh", "ja")
_INNER_MARK = re.compile("[^a-z0-9]+")
_STRAY_BLANK = re.compile(r"\s{3,}")
_MARK = re.compile(r"(\S)\1*")
_JOINERS = ("-", "/")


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
        sums |= _absent_kinds(article, phrases, passages) if "article" in passages else {}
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
    # The key that `corpus split` uses, without the URLs: a translation is no duplicate.
    key = duplicate_keys(replace(article, url=None, english_url=None))[0][:8] if body else b""
    return Measures(
        article.id,
        language,
        year_of(article),
        sums,
        distinct,
        key,
        min_hashes(body),
        leaked_fields(article),
        find_mojibake("\n".join([*texts.values(), *(article.keyphrases or ())])),
    )


def _spread(name: str, value: int) -> Sums:
    return {name: (value, 1), f"{name}_squared": (value**2, 1)}


def _abstractiveness(passages: Mapping[str, "Passage"], cut_off: bool) -> Sums:
    body, sums = passages["article"], Sums()
    for field in ("summary", "title"):
        for n in range(1, 5) if field in passages else ():
            if (share := body.novel_share(passages[field], n)) is not None:
                sums[f"{field}/novel_{n}grams"] = (share, 1)
    if summary := passages.get("summary"):
        # A description that a site cut from the body may stop in the middle of a word.
        sums["summary/copied"] = (body.contains(summary.words[: -1 if cut_off else None]), 1)
    return sums


def _keyphrases(phrases: list[list[str]], passages: Mapping[str, "Passage"]) -> Sums:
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


def _absent_kinds(
    article: Article, phrases: list[list[str]], passages: Mapping[str, "Passage"]
) -> Sums:
    """Counts the absent keyphrases of each kind. A phrase can be of several kinds, or of none."""
    body, title = (
        Body(article.article, passages["article"].words, article.language),
        passages.get("title"),
    )
    found = [
        body.kinds(phrase) + ["in_title"] * bool(title and title.contains(phrase))
        for phrase in phrases
        if not passages["article"].contains(phrase)
    ]
    counts = {kind: sum(kind in each for each in found) for kind in KINDS} | {
        "other": found.count([])
    }
    return {f"keyphrases/absent_{kind}": (count, len(found)) for kind, count in counts.items()}


class Passage:
    """A text that is split into words once, to look up phrases and n-grams in it."""

    def __init__(self, text: str, language: str) -> None:
        self._language = language
        self._form = normal_form(_with_blank_tokens(text))
        self._spans = word_spans(self._form, language)
        self.words = [self._form[start:end] for start, end in self._spans]

    def contains(self, words: list[str]) -> bool:
        """Whether the words occur consecutively, whatever the punctuation between them."""
        return bool(words) and self._spelled(words) in self._running_text

    def novel_share(self, other: "Passage", n: int) -> float | None:
        """Returns the share of the other's n-grams, repeats included, that this text lacks."""
        if not (grams := list(other._grams(n))):
            return None
        known = set(grams).intersection(self._grams(n))
        return sum(gram not in known for gram in grams) / len(grams)

    def _grams(self, n: int) -> "zip[tuple[str, ...]]":
        return zip(*(self._tokens[start:] for start in range(n)), strict=False)

    @cached_property
    def _tokens(self) -> list[str]:
        """The words, with compounds such as `anak-anak` whole, and each mark between them."""
        tokens: list[str] = []
        position = 0
        for word, (start, end) in zip(self.words, self._spans, strict=True):
            gap = self._form[position:start]
            if position and gap in _JOINERS:
                tokens[-1] += gap + word
            else:
                tokens += (word,) if gap == " " else (*_marks(gap), word)
            position = end
        return [*tokens, *_marks(self._form[position:])]

    @cached_property
    def _running_text(self) -> str:
        return self._spelled(self.words)

    def _spelled(self, words: list[str]) -> str:
        """Joins words as `score` matches them: `trump` is in `trump's`; Chinese has no spaces."""
        if self._language in _BY_CHARACTER:
            return "".join(filter(str.isalnum, "".join(words)))
        parts = (
            _INNER_MARK.sub(" ", word).strip() if not word.isalnum() and word.isascii() else word
            for word in words
        )
        return f" {' '.join(parts)} "


def _with_blank_tokens(text: str) -> str:
    """Turns stray blanks into tokens in pre-tokenised text, such as IndoSum's.

    Such text keeps no-break spaces as tokens, and LipKey's Table 3 counts them.
    """
    if 2 * (text.count(" .") + text.count(" ,")) <= text.count(".") + text.count(","):
        return text
    return _STRAY_BLANK.sub(
        lambda blank: " ␣ " if " " in blank[0] else " ", text.replace("\r\n", "\n")
    )


def _marks(gap: str) -> list[str]:
    """Returns the punctuation marks. A repeated one, such as `...` or `--`, counts once."""
    return [mark[0] for mark in _MARK.finditer(gap)]

"""Looks up phrases, n-grams and variants of a keyphrase in one text."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property

from ringkas.text import normal_form, stem, stop_words, word_spans

_BY_CHARACTER = ("zh", "ja")
_INNER_MARK = re.compile("[^a-z0-9]+")
_STRAY_BLANK = re.compile(r"\s{3,}")
_MARK = re.compile(r"(\S)\1*")
_JOINERS = ("-", "/")
_LONGEST_ACRONYM = 6
_CAPITALS = re.compile(r"\b[^\W\d_]{2,6}\b")


class Passage:
    """A text that is split into words once, to look up phrases and n-grams in it."""

    def __init__(self, text: str, language: str) -> None:
        self._text, self._language = text, language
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

    def absent_kinds(self, phrase: Sequence[str]) -> list[str]:
        """Returns the kinds in LipKey's Table 8 of a phrase that this text lacks."""
        content = [word for word in phrase if word not in stop_words(self._language)]
        lacking = [word for word in content if word not in self._vocabulary]
        found = {
            "acronym": self._has_initials_of(phrase, content) or self._spells_out(phrase),
            "morphology": any(map(self._has_other_form, lacking)),
            "partial": len(lacking) < len(content),
        }
        return [kind for kind, holds in found.items() if holds]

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

    def _has_initials_of(self, *phrases: Sequence[str]) -> bool:
        return any("".join(word[0] for word in words) in self._acronyms for words in phrases)

    def _spells_out(self, phrase: Sequence[str]) -> bool:
        """Whether a one-word phrase is the initials of a run of capitalised words."""
        is_short = len(phrase) == 1 and 1 < len(phrase[0]) <= _LONGEST_ACRONYM
        return is_short and phrase[0] in self._initials

    def _has_other_form(self, word: str) -> bool:
        # Stemming is slow, and a form nearly always keeps the letters after its stem's first.
        root = stem(word, self._language)
        forms = (other for other in self._vocabulary if root[1:4] in other)
        return any(stem(other, self._language) == root for other in forms)

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set(self.words)

    @cached_property
    def _acronyms(self) -> set[str]:
        return {normal_form(word) for word in _CAPITALS.findall(self._text) if word.isupper()}

    @cached_property
    def _initials(self) -> str:
        """The first letters of each run of capitalised words, with a space between the runs."""
        stop = stop_words(self._language)
        tokens = re.findall(r"\w+|[^\w\s-]", self._text)
        kept = (token for token in tokens if not (token.islower() and token in stop))
        runs = itertools.groupby(kept, lambda token: token[0].isupper())
        initials = ("".join(word[0] for word in run) for is_name, run in runs if is_name)
        return normal_form(" ".join(initials))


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

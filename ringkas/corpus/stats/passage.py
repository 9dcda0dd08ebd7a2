"""A text cut into words once, and the ways in which another text can be found in it."""

import re
from functools import cached_property

from ringkas.text import normal_form, word_spans

_BY_CHARACTER = ("zh", "ja")
_INNER_MARK = re.compile("[^a-z0-9]+")
_STRAY_BLANK = re.compile(r"\s{3,}")
_MARK = re.compile(r"(\S)\1*")
_JOINERS = ("-", "/")


class Passage:
    def __init__(self, text: str, language: str) -> None:
        self._language = language
        self._form = normal_form(_with_blank_tokens(text))
        self._spans = word_spans(self._form, language)
        self.words = [self._form[start:end] for start, end in self._spans]

    def holds(self, words: list[str]) -> bool:
        """Whether the words stand in a row here, whatever the punctuation between them."""
        return bool(words) and self._spelled(words) in self._running_text

    def novel_share(self, other: "Passage", n: int) -> float | None:
        """Of the other's n-grams, repeats included, the share that is not here."""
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
        """As `score` matches: `trump` is in `trump's`, and Chinese ignores its word breaks."""
        if self._language in _BY_CHARACTER:
            return "".join(filter(str.isalnum, "".join(words)))
        parts = (
            _INNER_MARK.sub(" ", word).strip() if not word.isalnum() and word.isascii() else word
            for word in words
        )
        return f" {' '.join(parts)} "


def _with_blank_tokens(text: str) -> str:
    """Text that a tokeniser has spaced out, as IndoSum's is, keeps stray blanks such as no-break
    spaces as tokens of their own, and LipKey's Table 3 counts them. Other text is left as it is.
    """
    if 2 * (text.count(" .") + text.count(" ,")) <= text.count(".") + text.count(","):
        return text
    return _STRAY_BLANK.sub(
        lambda blank: " ␣ " if " " in blank[0] else " ", text.replace("\r\n", "\n")
    )


def _marks(gap: str) -> list[str]:
    """A repeated mark, such as `...` or `--`, is one."""
    return [mark[0] for mark in _MARK.finditer(gap)]

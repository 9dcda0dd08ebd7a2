"""An article's words as arrays, which every keyphrase method reads."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.keys import Ints, Keyed, Mask, key_of
from ringkas.extract.word_classes import word_classes
from ringkas.text import normal_form, sentence_spans, stem, stop_words, word_spans

_CACHED_WORDS = 1 << 17
# Anything longer is data or a web address. Without these, a phrase's length has no bound.
_LONGEST_WORD = 64  # In characters.
_LONGEST_COMPOUND = 8  # In words.
_WORD = np.dtype(
    [("key", "<u8"), ("length", "<u8")]
    + [(flag, "?") for flag in ("stop", "number", "capital", "acronym")]
)
_HYPHENS = [ord(mark) for mark in "-\u2010\u2011"]
# The dots part the pieces of a foreign name in Chinese and Japanese.
_SPACES = [ord(mark) for mark in " \t\r\n\u00a0\u2009\u202f\u200b\u00b7\u30fb"]


@dataclass(frozen=True)
class Document:
    """The title, if any, then the body. Each array has one entry per word."""

    text: str
    language: str
    words: list[str]
    starts: Ints  # Offsets into `text`.
    ends: Ints
    title_length: int  # In words.
    sentence: Ints
    chunk: Ints  # Equal for words with no punctuation between them.
    glued: Mask  # Tied to the word before by a hyphen.
    forms: Keyed  # Normal forms.
    stop: Mask
    number: Mask  # Holds no letter.
    capital: Mask
    acronym: Mask

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def stems(self) -> Keyed:
        packed = b"".join(map(_stemmer(self.language), self.words))
        keys, lengths = np.frombuffer(packed, "<u8").reshape(-1, 2).T
        return Keyed.of(keys, lengths)

    @cached_property
    def classes(self) -> Ints | None:
        """Each word's `WordClass`, if the language has a part-of-speech tagger."""
        return word_classes(self.words, self.sentence, self.glued, self.language)

    def spelling(self, start: int, end: int) -> str:
        """Words `start` up to `end`, as the text has them."""
        return self.text[self.starts[start] : self.ends[end - 1]]


def read(article: Article) -> Document:
    title, language = article.title or "", article.language
    text = f"{title}\n\n{article.article}" if title else article.article
    body = len(text) - len(article.article)
    spans = word_spans(text, language)
    words = [text[start:end] for start, end in spans]
    starts = np.array([start for start, _ in spans], np.int64)
    ends = np.array([end for _, end in spans], np.int64)

    openings = [body + start for start, _ in sentence_spans(article.article, language)]
    sentence = np.unique(np.searchsorted(openings, starts, "right"), return_inverse=True)[1]
    glued, parted = _gaps(text, starts, ends)
    parted[1:] |= sentence[1:] != sentence[:-1]
    endless = ends - starts > _LONGEST_WORD
    parted |= endless
    parted[1:] |= endless[:-1]
    glued &= ~parted

    traits = np.frombuffer(b"".join(map(_describer(language), words)), _WORD)
    stop, number = traits["stop"] | endless, traits["number"].copy()
    for first, last in _compounds(glued):
        if last - first > _LONGEST_COMPOUND:
            glued[first:last], parted[first:last], stop[first:last] = False, True, True
            parted[last : last + 1] = True
            continue
        # A compound is one word: "state-of-the-art" holds no stop word, "COVID-19" no number.
        stop[first:last] = normal_form("-".join(words[first:last])) in stop_words(language) or all(
            stop[first:last]
        )
        number[first:last] = all(number[first:last])
    return Document(
        text=text,
        language=language,
        words=words,
        starts=starts,
        ends=ends,
        title_length=int(np.searchsorted(starts, body)),
        sentence=sentence,
        chunk=np.cumsum(parted),
        glued=glued,
        forms=Keyed.of(traits["key"].copy(), traits["length"].copy()),
        stop=stop,
        number=number,
        capital=traits["capital"],
        acronym=traits["acronym"],
    )


def _gaps(text: str, starts: Ints, ends: Ints) -> tuple[Mask, Mask]:
    """Whether a lone hyphen precedes each word, and whether other punctuation does."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    printed = np.concatenate([[0], np.cumsum(~np.isin(codes, _SPACES))])
    glued, parted = np.zeros((2, len(starts)), bool)
    glued[1:] = (starts[1:] - ends[:-1] == 1) & np.isin(codes[ends[:-1]], _HYPHENS)
    parted[1:] = (printed[starts[1:]] > printed[ends[:-1]]) & ~glued[1:]
    return glued, parted


def _compounds(glued: Mask) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(glued, append=False))
    return (edges.reshape(-1, 2) + np.array([0, 1])).tolist()


@cache
def _describer(language: str) -> Callable[[str], bytes]:
    """Packs a word as a `_WORD`: joining bytes is the fastest way from a cache to an array."""
    stops = stop_words(language)

    @lru_cache(_CACHED_WORDS)
    def describe(word: str) -> bytes:
        form = normal_form(word)
        number = not any(map(str.isalpha, form))
        acronym = len(word) > 1 and word.isupper()
        flags = (form in stops, number, word[0].isupper(), acronym)
        return struct.pack("<QQ????", key_of(form), len(form), *flags)

    return describe


@cache
def _stemmer(language: str) -> Callable[[str], bytes]:
    @lru_cache(_CACHED_WORDS)
    def describe(word: str) -> bytes:
        root = stem(word, language)
        return struct.pack("<QQ", key_of(root), len(root))

    return describe

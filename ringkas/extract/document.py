"""Tokenises an article into the arrays that every keyphrase method reads."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.hashing import HashedWords, Ints, Mask, hash_text
from ringkas.extract.names import following, name_words, previous
from ringkas.extract.parts_of_speech import WordClass, word_classes
from ringkas.extract.symbols import plain_gaps, spans_with_affixes, without_addresses
from ringkas.text import normal_form, sentence_spans, stem, stop_words
from ringkas.text.morphology import INFLECTED, lemma
from ringkas.text.word_lists import always_capitalised, generic_words, name_links

_CACHED_WORDS = 1 << 17
# Anything longer is data. Without these, a phrase's length has no bound.
_LONGEST_WORD = 64  # In characters.
_LONGEST_COMPOUND = 8  # In words.
_LISTS = ("stop", "generic", "link", "always_capital")
_SHAPES = ("number", "capital", "acronym", "lower", "title")
_WORD = np.dtype([("key", "<u8"), ("length", "<u8"), *((flag, "?") for flag in _LISTS + _SHAPES)])
# The dots separate the parts of a foreign name in Chinese and Japanese.
_SPACES = [ord(mark) for mark in " \u00a0\u2009\u202f\u200b\u00b7\u30fb"]


@dataclass(frozen=True)
class Document:
    """The words of the title, if any, and then of the body. Each array is [words]."""

    text: str
    language: str
    words: list[str]
    starts: Ints  # Offsets into `text`.
    ends: Ints
    title_length: int  # In words.
    sentence: Ints
    chunk: Ints  # Equal for words with no punctuation or line break between them.
    attached: Mask  # Forms a compound with the word before, as in COVID-19 or AT&T.
    forms: HashedWords  # Normal forms.
    stop: Mask  # A stop word or a generic word, unless it is a name by itself, as "WHO" is.
    content: Mask  # Can be a keyphrase alone: no stop word, number or single letter.
    generic: Mask  # Can be part of a keyphrase, but not one alone: "baru", or the D of "vitamin D".
    name: Mask  # Its capital shows that it is a name or part of one.
    link: Mask  # Can join the parts of a name: "of", "de".
    letter: Mask  # A word of one letter, in a script with spaces.
    number: Mask  # Holds no letter.
    capital: Mask
    acronym: Mask
    lemmas: bool  # Whether names are put into their dictionary form, as in `root`.

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def stems(self) -> HashedWords:
        packed = b"".join(map(_stem_packer(self.language, self.lemmas), self.words))
        keys, lengths = np.frombuffer(packed, "<u8").reshape(-1, 2).T
        return HashedWords.of(keys, lengths)

    @cached_property
    def classes(self) -> Ints | None:
        """Each word's `WordClass`, if the language has a part-of-speech tagger."""
        classes = word_classes(self.words, self.sentence, self.attached, self.language)
        if classes is not None:  # The taggers take "US" for a pronoun and "Will" for a verb.
            classes[self.name & (classes < WordClass.ADJECTIVE)] = WordClass.NAME
        return classes

    def spelling(self, start: int, end: int) -> str:
        """Returns words `start` up to `end`, as the text spells them."""
        return self.text[self.starts[start] : self.ends[end - 1]]


def analyze(article: Article, lemmas: bool = False) -> Document:
    """Splits an article into words, leaving web and e-mail addresses out."""
    title, language = article.title or "", article.language
    text = f"{title}\n\n{article.article}" if title else article.article
    body = len(text) - len(article.article)
    visible = without_addresses(text)
    spans = spans_with_affixes(visible, language)
    words = [text[start:end] for start, end in spans]
    starts = np.array([start for start, _ in spans], np.int64)
    ends = np.array([end for _, end in spans], np.int64)

    openings = [body + start for start, _ in sentence_spans(article.article, language)]
    sentence = np.unique(np.searchsorted(openings, starts, "right"), return_inverse=True)[1]
    opens_sentence = np.diff(sentence, prepend=-1) > 0
    codes = np.frombuffer(f"{plain_gaps(visible)} ".encode("utf-32-le", "surrogatepass"), "<u4")
    attached, after_break, mid_clause = _gaps(codes, starts, ends)
    too_long = ends - starts > _LONGEST_WORD
    after_break |= opens_sentence | too_long | previous(too_long, sentence)
    attached &= ~after_break
    mid_clause &= ~opens_sentence

    traits = np.frombuffer(b"".join(map(_word_packer(language), words)), _WORD)
    forms = HashedWords.of(traits["key"].copy(), traits["length"].copy())
    stop, number = traits["stop"] | too_long, traits["number"].copy()
    for first, last in _compounds(attached):
        if last - first > _LONGEST_COMPOUND:
            attached[first:last], after_break[first : last + 1] = False, True
            stop[first:last] = too_long[first:last] = True
            continue
        # A compound is one word: "state-of-the-art" holds no stop word, "COVID-19" no number.
        form = normal_form(text[starts[first] : ends[last - 1]])
        all_stop = all(stop[first:last]) and "&" not in form
        stop[first:last] = all_stop or form in stop_words(language)
        number[first:last] = all(number[first:last])
    chunk = np.cumsum(after_break, dtype=np.int64)

    full_stop = codes[ends] == ord(".")
    name = name_words(traits, forms, sentence, chunk, mid_clause, full_stop, language) & ~too_long
    single = ~attached & ~following(attached, chunk)
    letter = single & (ends - starts == 1) & (language not in ("zh", "ja"))
    stop &= ~_whole_names(traits, name & stop & ~letter, name, chunk)
    return Document(
        text=text,
        language=language,
        words=words,
        starts=starts,
        ends=ends,
        title_length=int(np.searchsorted(starts, body)),
        sentence=sentence,
        chunk=chunk,
        attached=attached,
        forms=forms,
        stop=stop,
        content=~(stop | number | letter),
        generic=single & ((traits["generic"] & stop) | (letter & name)),
        name=name,
        link=traits["link"],
        letter=letter,
        number=number,
        capital=traits["capital"],
        acronym=traits["acronym"],
        lemmas=lemmas and language in INFLECTED,
    )


def root(word: str, language: str, lemmas: bool) -> str:
    """Returns the word's stem. With `lemmas`, a name is put into its dictionary form first.

    A stemmer alone cuts "Сергей" and "Сергея" differently.
    """
    return stem(lemma(word, language) if lemmas and word[0].isupper() else word, language)


def _gaps(codes: np.ndarray, starts: Ints, ends: Ints) -> tuple[Mask, Mask, Mask]:
    """Marks the words after a lone hyphen, after other punctuation, and inside a clause."""
    printed = ~np.isin(codes, _SPACES)
    marks = np.append(0, np.cumsum(printed))
    pauses = np.append(0, np.cumsum(printed & (codes != ord(",")) & (codes != ord("("))))
    attached, after_break, mid_clause = np.zeros((3, len(starts)), bool)
    attached[1:] = (starts[1:] - ends[:-1] == 1) & (codes[ends[:-1]] == ord("-"))
    after_break[1:] = (marks[starts[1:]] > marks[ends[:-1]]) & ~attached[1:]
    mid_clause[1:] = pauses[starts[1:]] == pauses[ends[:-1]]
    return attached, after_break, mid_clause


def _whole_names(traits: np.ndarray, stopped: Mask, name: Mask, chunk: Ints) -> Mask:
    """Marks those of the `stopped` words that are a name by themselves: "US", or "in May"."""
    alone = stopped & ~previous(name, chunk) & ~following(name, chunk)
    if alone.any():  # A "The" after a lost full stop is no name, and the text has "the" as well.
        alone &= ~np.isin(traits["key"], traits["key"][traits["lower"] & traits["stop"]])
    return alone | (stopped & traits["acronym"])


def _compounds(attached: Mask) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(attached, append=False))
    return (edges.reshape(-1, 2) + np.array([0, 1])).tolist()


@cache
def _word_packer(language: str) -> Callable[[str], bytes]:
    """Returns a cached function from a word to a `_WORD`, as bytes, which join into an array."""
    generic = generic_words(language)
    stop = stop_words(language) | generic
    lists = (stop, generic, name_links(language), always_capitalised(language))

    @lru_cache(_CACHED_WORDS)
    def pack(word: str) -> bytes:
        form = normal_form(word)
        number = not any(map(str.isalpha, form))
        acronym = len(word) > 1 and word.isupper()
        case = (word[0].isupper(), acronym, word.islower(), word.istitle() and len(word) > 1)
        flags = (*(form in listed for listed in lists), number, *case)
        return struct.pack("<QQ9?", hash_text(form), len(form), *flags)

    return pack


@cache
def _stem_packer(language: str, lemmas: bool) -> Callable[[str], bytes]:
    @lru_cache(_CACHED_WORDS)
    def pack(word: str) -> bytes:
        letters = root(word, language, lemmas)
        return struct.pack("<QQ", hash_text(letters), len(letters))

    return pack

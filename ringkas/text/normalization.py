"""The forms in which words are compared: the normal form and the stem."""

import functools
import unicodedata
from collections.abc import Callable

import regex

from ringkas.text.languages import language_code

# ZWJ, ZWNJ, soft hyphens, direction marks and the like.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
# Normalising sorts a run of marks in quadratic time. No text needs over 30 (Unicode's UAX #15).
_EXCESS_MARKS = regex.compile(r"(\p{M}{30})\p{M}+")
_LONGEST_WORD = 64  # Longer ones are not words, and some stemmers are slow on them.


def normal_form(text: str) -> str:
    """Returns the text in NFC, case-folded, with plain spaces and no invisible characters."""
    if text.isascii():
        return " ".join(text.lower().split())
    visible = _INVISIBLE.sub("", text).replace("’", "'").replace("ʼ", "'")
    visible = _EXCESS_MARKS.sub(r"\1", visible)
    # Unicode's canonical caseless match: folding does not preserve a normal form.
    folded = unicodedata.normalize("NFD", visible).casefold()
    return " ".join(unicodedata.normalize("NFC", folded).split())


@functools.lru_cache(maxsize=2**18)
def stem(word: str, language: str) -> str:
    """Returns the stem of the word's normal form, or that form where there is no stemmer."""
    form = normal_form(word)
    if not 2 < len(form) <= _LONGEST_WORD:
        return form
    return _stemmer(language_code(language))(form) or form


@functools.cache
def _stemmer(code: str) -> Callable[[str], str]:
    if code == "id":
        return _sastrawi()
    import Stemmer

    if code == "en":
        # Porter's first algorithm, as published ROUGE and keyphrase scores use it.
        porter = Stemmer.Stemmer("porter")
        return lambda word: porter.stemWord(word.removesuffix("'s"))
    try:
        return Stemmer.Stemmer(code).stemWord
    except KeyError:
        return str


def _sastrawi() -> Callable[[str], str]:
    """Returns the Indonesian stemmer. Snowball's would cut `mengatakan` to `ata`, not `kata`."""
    from Sastrawi.Dictionary.ArrayDictionary import ArrayDictionary
    from Sastrawi.Stemmer.Stemmer import Stemmer

    # The factory's own stemmer deletes every letter outside a-z, and its cache has no bound.
    return Stemmer(ArrayDictionary(indonesian_roots())).stem_word


@functools.cache
def indonesian_roots() -> frozenset[str]:
    from Sastrawi.Stemmer.StemmerFactory import StemmerFactory

    return frozenset(StemmerFactory().get_words())

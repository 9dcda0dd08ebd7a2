"""Stems, for the languages that have a good stemmer."""

import functools
from collections.abc import Callable

from ringkas.text.languages import language_code
from ringkas.text.normalization import normal_form

_LONGEST_WORD = 64  # Longer ones are not words, and some stemmers are slow on them.


@functools.lru_cache(maxsize=2**18)
def stem(word: str, language: str) -> str:
    """The stem of the word's normal form, or that form itself where there is no stemmer."""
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
    """Snowball has no dictionary of roots, and cuts `mengatakan` to `ata` in place of `kata`."""
    from Sastrawi.Dictionary.ArrayDictionary import ArrayDictionary
    from Sastrawi.Stemmer.Stemmer import Stemmer
    from Sastrawi.Stemmer.StemmerFactory import StemmerFactory

    # The factory's own stemmer deletes every letter outside a-z, and its cache has no bound.
    return Stemmer(ArrayDictionary(StemmerFactory().get_words())).stem_word

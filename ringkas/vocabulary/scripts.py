"""Finds the scripts of a text that a vocabulary has almost no pieces for."""

import functools
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable

from ringkas.vocabulary.base import ByteVocabulary, Vocabulary

# Flan-T5 has about 25 pieces with a Cyrillic letter, and multilingual BERT 400 with a Gujarati one.
_FEW_PIECES = 100
_SMALL_SHARE = 0.05  # A toy vocabulary has few pieces even for its own script.
_SAME_SCRIPT = {"CJK": "HAN", "IDEOGRAPHIC": "HAN", "HIRAGANA": "KANA", "KATAKANA": "KANA"}
# By script. Counting takes seconds in a large vocabulary.
_LACKS: weakref.WeakKeyDictionary[Vocabulary, dict[str, bool]] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=2**16)
def script_of(character: str) -> str | None:
    """Returns a letter's script, such as `Devanagari`, and None for any other character."""
    if not character.isalpha():
        return None
    plain = unicodedata.normalize("NFKD", character)[0]
    first_word = unicodedata.name(plain, "UNNAMED").replace("-", " ").split()[0]
    return _SAME_SCRIPT.get(first_word, first_word).title()


def script_shares(characters: Counter[str]) -> dict[str, float]:
    """Returns each script's share of the letters, the largest first."""
    letters: Counter[str] = Counter()
    for character, count in characters.items():
        if script := script_of(character):
            letters[script] += count
    return {script: count / letters.total() for script, count in letters.most_common()}


def lacking_scripts(vocabulary: Vocabulary, scripts: Iterable[str]) -> list[str]:
    """Returns those of `scripts` that the vocabulary has almost no pieces for."""
    if isinstance(vocabulary, ByteVocabulary):
        return []
    known, asked = _LACKS.setdefault(vocabulary, {}), list(scripts)
    known.update({script: _lacks(vocabulary, script) for script in asked if script not in known})
    return [script for script in asked if known[script]]


def _lacks(vocabulary: Vocabulary, script: str) -> bool:
    enough = min(_FEW_PIECES, _SMALL_SHARE * vocabulary.first_marker_id)
    found = 0
    for token in range(vocabulary.first_marker_id):
        found += script in map(script_of, vocabulary.decode([token]))
        if found >= enough:
            return False
    return True

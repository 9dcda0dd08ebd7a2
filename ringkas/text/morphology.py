"""Base forms of Russian words and names, from pymorphy3's dictionary."""

import functools
import re
from collections.abc import Sequence
from typing import Any

# pymorphy3's Ukrainian dictionary has no frequencies, and takes major cities for rare people.
INFLECTED = ("ru",)
_NAMES = frozenset({"Name", "Surn", "Patr", "Geox", "Orgn", "Trad"})
_PERSONAL = frozenset({"Name", "Surn", "Patr"})
_ADJECTIVES = ("ADJF", "PRTF")
_CYRILLIC = re.compile("[\u0400-\u04ff]")
_LONGEST_WORD = 40


def lemma(word: str, language: str) -> str:
    """Returns the word's dictionary form. Other languages' words stay as they are."""
    return _likeliest(word, language)[0] if language in INFLECTED else word


def name_kind(word: str, language: str) -> int:
    """Returns 3 for part of a person's name, 2 for another name, 1 for an unknown word, or 0.

    The numbers are features of saved taggers, and must not change.
    """
    return _likeliest(word, language)[1]


@functools.lru_cache(1 << 17)
def _likeliest(word: str, language: str) -> tuple[str, int]:
    if not (readings := _readings(word, language)):
        return word, 1
    best = readings[0]
    if best.tag.grammemes & _NAMES:
        return best.normal_form, 3 if best.tag.grammemes & _PERSONAL else 2
    return best.normal_form, 0 if best.is_known else 1


def base_form(phrase: Sequence[str], language: str) -> list[str]:
    """Puts a phrase into the nominative: a person's whole name, or a noun with its adjectives.

    What follows the noun depends on it, and stays: "Кубка мира" becomes "Кубок мира".
    """
    readings = [_readings(word, language) for word in phrase]
    if name_kind(phrase[0], language) == 3 and all(word[0].isupper() for word in phrase):
        head = readings[0][0]
        agreeing = [_agreeing(each, head) for each in readings]
    else:
        count = 0
        for each in readings[:-1]:
            if not each or each[0].tag.POS not in _ADJECTIVES:
                break
            count += 1
        nouns = [each for each in readings[count] if each.tag.POS == "NOUN"]
        fitting = (
            noun for noun in nouns if all(_agreeing(each, noun) for each in readings[:count])
        )
        if not (head := next(fitting, None)):
            return list(phrase)
        agreeing = [*(_agreeing(each, head) for each in readings[:count]), head]
    changed = [_nominative(word, reading) for word, reading in zip(phrase, agreeing, strict=False)]
    return [*changed, *phrase[len(changed) :]]


def _agreeing(readings: Sequence[Any], head: Any) -> Any:
    """Returns the likeliest reading in the head's case, number and gender, or None."""
    wanted = head.tag
    for each in readings:
        tag = each.tag
        has_gender = not (tag.gender and wanted.gender) or tag.gender == wanted.gender
        has_number = (tag.number == "plur") == (wanted.number == "plur")
        if tag.case == wanted.case and has_number and has_gender:
            return each
    return None


def _nominative(word: str, reading: Any) -> str:
    inflected = reading and not word.isupper() and reading.inflect({"nomn"})
    if not inflected:
        return word
    # The common start keeps the text's capitals, and its choice between е and ё.
    pairs = enumerate(zip(reading.word, inflected.word, strict=False))
    same = next((i for i, (a, b) in pairs if a != b), min(len(word), len(inflected.word)))
    return word[:same] + inflected.word[same:]


def _readings(word: str, language: str) -> list[Any]:
    """Returns a word's analyses, the likeliest first. After a capital, those of names lead."""
    if language not in INFLECTED or len(word) > _LONGEST_WORD or not _CYRILLIC.match(word):
        return []
    readings = _analyzer(language).parse(word)
    if word[0].isupper():
        readings.sort(key=lambda each: not (each.tag.grammemes & _NAMES and each.score > 0.1))
    return readings


@functools.cache
def _analyzer(language: str) -> Any:
    import pymorphy3

    return pymorphy3.MorphAnalyzer(lang=language)

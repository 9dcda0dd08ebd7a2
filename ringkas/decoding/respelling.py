"""Gives a text its article's spelling where the vocabulary has lost it.

A model reads `Peña` as `Pe⁇a`, and `，` as `,`. It then writes the same, or guesses a letter.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping

import regex

from ringkas.text import normal_form, stop_words
from ringkas.vocabulary.base import UNKNOWN
from ringkas.vocabulary.extension import plain_spelling

_IN_WORD = rf"[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}{UNKNOWN}]"
_WORD = regex.compile(f"{_IN_WORD}+")
_UNUSUAL = regex.compile(rf"""[^A-Za-z0-9\s.,;:!?'"()/%&$_=+{UNKNOWN}\[\]-]+""")
_LONGEST_WORD, _LONGEST_SIGN = 40, 3
_CONTEXT = 12  # Characters on each side of a sign.
# How many letters a word must share with the article's, to count as the same one.
_FOR_PLAIN_SPELLING, _FOR_GUESS_IN_NAME, _FOR_GUESS = 2, 3, 5


class Spelling:
    def __init__(self, article: str, language: str, readings: Mapping[str, str]) -> None:
        """`readings` has what the model reads for each character of the article that it loses."""
        self._article, self._language, self._readings = article, language, readings

    def restored(self, text: str) -> str:
        text = _UNUSUAL.sub(self._restored_stand_in, text)
        if not self._readings:
            return text
        for guesses in (False, True):
            for word in self._damaged_words:
                restore = functools.partial(self._restored_word, word, guesses)
                text = self._pattern(word, guesses).sub(restore, text)
        return self._signs.sub(self._restored_sign, text)

    def _restored_stand_in(self, found: regex.Match[str]) -> str:
        """A piece that training hardly saw may be written for another such, as λ for β."""
        if not self._characters.isdisjoint(found[0].casefold()):
            return found[0]
        places = _UNUSUAL.finditer(self._article)
        best = max(places, key=functools.partial(_likeness, found), default=None)
        is_same_place = (
            best and _likeness(found, best) >= _CONTEXT and len(best[0]) <= _LONGEST_SIGN
        )
        return best[0] if best and is_same_place else found[0]

    @functools.cached_property
    def _characters(self) -> set[str]:
        return set(self._article.casefold())

    @functools.cached_property
    def _words(self) -> dict[str, None]:
        return dict.fromkeys(_WORD.findall(self._article))

    @functools.cached_property
    def _forms(self) -> set[str]:
        return set(map(str.casefold, self._words))

    @functools.cached_property
    def _damaged_words(self) -> list[str]:
        short = (word for word in self._words if len(word) <= _LONGEST_WORD)
        return [word for word in short if 0 < self._known_letters(word) < len(word)]

    def _known_letters(self, word: str) -> int:
        return sum(character not in self._readings for character in word)

    def _parts(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields each part of a text and its reading. Unknown characters in a row are one token."""
        for reading, characters in itertools.groupby(text, self._readings.get):
            if reading is None or reading == UNKNOWN:
                part = "".join(characters)
                yield part, reading or part
            else:
                yield from ((character, reading) for character in characters)

    def _pattern(self, word: str, guesses: bool) -> regex.Pattern[str]:
        """Matches what a model may write for the word, with a group for each of its parts."""
        groups = []
        for part, reading in self._parts(word):
            options = [regex.escape(reading)]
            if reading == UNKNOWN:
                plain = "".join(map(plain_spelling, part))
                options.append(rf"\p{{L}}{{0,{len(plain)}}}" if guesses else regex.escape(plain))
            groups.append(f"({'|'.join([regex.escape(part), *options])})")
        return _compiled(f"(?<!{_IN_WORD}){''.join(groups)}(?!{_IN_WORD})")

    def _restored_word(self, word: str, guesses: bool, found: regex.Match[str]) -> str:
        if not self._is_same_word(word, guesses, found):
            return found[0]
        # The letters that the model could write keep the case that it gave them.
        pairs = zip(self._parts(word), found.groups(), strict=True)
        return "".join(own if part == reading else part for (part, reading), own in pairs)

    def _is_same_word(self, word: str, guesses: bool, found: regex.Match[str]) -> bool:
        written, known = found[0], self._known_letters(word)
        if UNKNOWN in written or (" " in written and written not in self._article):
            return True
        if self._has_same_neighbours(word, found):
            return True
        if written in self._words or " " in written:
            return False
        if self._continues_name(word, found):
            return True
        is_other_word = written.casefold() in self._forms and written.casefold() != word.casefold()
        if is_other_word or normal_form(written) in stop_words(self._language):
            return False
        if not guesses:
            return known >= _FOR_PLAIN_SPELLING or any(map(str.isnumeric, word))
        return known >= (_FOR_GUESS_IN_NAME if word[0].isupper() else _FOR_GUESS)

    def _has_same_neighbours(self, word: str, found: regex.Match[str]) -> bool:
        """Whether the article has `word`, and not what was written, between the same two words."""
        before, after = found.string[: found.start()].split(), found.string[found.end() :].split()
        if not before or not after:
            return False
        right, written = (f"{before[-1]} {x} {after[0]}" for x in (word, found[0]))
        return right in self._article and written not in self._article

    def _continues_name(self, word: str, found: regex.Match[str]) -> bool:
        """Whether the article has the word beside the same capitalised one, as in `São Paulo`."""
        before = found.string[: found.start()].split()[-1:]
        after = _WORD.findall(found.string[found.end() :])[:1]
        names = [f"{x} {word}" for x in before if x.istitle()]
        names += [f"{word} {x}" for x in after if x.istitle()]
        return word[0].isupper() and any(name in self._article for name in names)

    @functools.cached_property
    def _signs(self) -> regex.Pattern[str]:
        signs = {x for x in self._readings.values() if x.strip() and not x.isalnum()}
        longest_first = sorted({UNKNOWN, *signs}, key=lambda sign: (-len(sign), sign))
        return _compiled("|".join(map(regex.escape, longest_first)))

    @functools.cached_property
    def _as_read(self) -> tuple[str, dict[tuple[int, str], str]]:
        """Returns the article as the model reads it, and its own spelling by place and reading."""
        readings, originals, place = [], {}, 0
        for part, reading in self._parts(self._article):
            readings.append(reading)
            originals[place, reading] = part
            place += len(reading)
        return "".join(readings), originals

    def _restored_sign(self, found: regex.Match[str]) -> str:
        """Returns what the article has in the place whose neighbours are most like this one's."""
        (read, originals), text, sign = self._as_read, found.string, found[0]
        likeness = functools.partial(_likeness, found)
        best = max(_compiled(regex.escape(sign)).finditer(read), key=likeness, default=None)
        if best is None:
            return "" if sign == UNKNOWN else sign
        # Within a figure or a Latin text, a plain sign is right unless the article shows otherwise.
        is_plain = text[max(0, found.start() - 1) : found.end() + 1].isascii()
        if is_plain and likeness(best) < _CONTEXT // 2:
            return sign
        return originals.get((best.start(), sign), sign)


def _likeness(one: regex.Match[str], other: regex.Match[str]) -> int:
    """Counts the characters around two places that are the same."""
    return _shared_start(_before(one), _before(other)) + _shared_start(_after(one), _after(other))


def _shared_start(one: str, other: str) -> int:
    pairs = zip(one, other, strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _before(place: regex.Match[str]) -> str:
    return place.string[max(0, place.start() - _CONTEXT) : place.start()][::-1]


def _after(place: regex.Match[str]) -> str:
    return place.string[place.end() : place.end() + _CONTEXT]


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE, cache_pattern=False)
